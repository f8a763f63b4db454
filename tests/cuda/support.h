#pragma once

// The same tests run against the stand-in driver, and against NVIDIA's where there is a GPU.

#include <dlfcn.h>
#include <fmt/format.h>

#include <chrono>
#include <future>
#include <random>

#include "device/accelerator.h"
#include "device/cuda/driver.h"
#include "loadstone/loadstone.h"
#include "stand_in/stand_in.h"
#include "support/files.h"

namespace loadstone::test::cuda_test {

using device::cuda::address_of;
using device::cuda::check;
using device::cuda::driver;
using device::cuda::InContext;
using enum DType;

inline constexpr Device kGpu{DeviceKind::Cuda, 0};
inline constexpr Device kSecondGpu{DeviceKind::Cuda, 1};

/// A function of the driver that the library does not use. Null if the driver lacks it.
template <class Function>
Function* driver_function(const char* name) {
  void* library = dlopen("libcuda.so.1", RTLD_NOW);
  return library == nullptr ? nullptr : reinterpret_cast<Function*>(dlsym(library, name));
}
// In two steps, since cuda.h turns some names into those of their versions.
#define LOADSTONE_NAME_OF(function) #function
#define LOADSTONE_DRIVER_FUNCTION(name) driver_function<decltype(name)>(LOADSTONE_NAME_OF(name))
inline const auto take_counts = LOADSTONE_DRIVER_FUNCTION(stand_in_take_counts);
inline const auto set_machine = LOADSTONE_DRIVER_FUNCTION(stand_in_set_machine);
inline const auto fail_after = LOADSTONE_DRIVER_FUNCTION(stand_in_fail_after);
inline const auto reset_context = LOADSTONE_DRIVER_FUNCTION(cuDevicePrimaryCtxReset);
inline const auto launch_host_function = LOADSTONE_DRIVER_FUNCTION(cuLaunchHostFunc);
inline const auto unpin = LOADSTONE_DRIVER_FUNCTION(cuMemHostUnregister);

inline StandInCounts faultless_counts() {
  const StandInCounts counts = take_counts();
  EXPECT_EQ(counts.faults, 0);
  return counts;
}

inline CUcontext context_of(Device device) {
  CUcontext context = nullptr;
  check(driver().cuDevicePrimaryCtxRetain(&context, device.index), "retain");
  return context;
}

/// Fetched by the driver, which does not wait for the library's streams.
inline std::string bytes_in(const Tensor& tensor) {
  std::string bytes(tensor.bytes(), '\0');
  if (bytes.empty()) return bytes;
  if (tensor.device() == Device{}) return {reinterpret_cast<char*>(tensor.data()), bytes.size()};
  const InContext current(context_of(tensor.device()));
  check(driver().cuMemcpyDtoH(bytes.data(), address_of(tensor.data()), bytes.size()), "fetch");
  return bytes;
}

inline void expect_same(const TensorMap& found, const TensorMap& expected, Device device = kGpu) {
  ASSERT_EQ(found.size(), expected.size());
  for (const auto& [name, tensor] : expected) {
    const Tensor& ours = found.at(name);
    EXPECT_EQ(ours.device(), device) << name;
    EXPECT_EQ(ours.dtype(), tensor.dtype()) << name;
    EXPECT_EQ(ours.shape(), tensor.shape()) << name;
    EXPECT_TRUE(bytes_in(ours) == bytes_in(tensor.contiguous())) << name;
  }
}

/// Finite values, of which no two slabs' worth are alike.
inline Tensor filled(const Shape& shape) {
  static std::minstd_rand random;
  const Tensor tensor = Tensor::empty(F32, shape);
  const std::span<float> values = tensor.span<float>();
  const std::size_t period = std::min<std::size_t>(values.size(), 10'007);
  for (float& value : values.first(period)) value = static_cast<float>(random() % 4001) / 64 - 31;
  for (std::size_t at = period; at < values.size(); at += period) {
    std::memcpy(&values[at], values.data(), std::min(period, values.size() - at) * sizeof(float));
  }
  return tensor;
}

/// A stream of the caller's, with a copy of zeros over the tensor still queued on it. A real device
/// would make that copy at once, so the stream is held up for `delay`, or until this object goes.
class QueuedZeros {
 public:
  explicit QueuedZeros(const Tensor& target,
                       std::chrono::milliseconds delay = std::chrono::milliseconds(300))
      : context_(context_of(target.device())), zeros_(target.bytes()), delay_(delay) {
    const InContext current(context_);
    stream_ = device::cuda::make_stream(context_);
    check(driver().cuMemHostRegister(zeros_.data(), zeros_.size(), CU_MEMHOSTREGISTER_PORTABLE),
          "pin");
    check(launch_host_function(stream_.get(), hold_up, this), "hold up");
    check(driver().cuMemcpyHtoDAsync(address_of(target.data()), zeros_.data(), zeros_.size(),
                                     stream_.get()),
          "queue");
  }
  QueuedZeros(const QueuedZeros&) = delete;
  QueuedZeros& operator=(const QueuedZeros&) = delete;
  ~QueuedZeros() {
    going_.set_value();
    stream_.reset();
    device::cuda::release_in(context_, [this] { unpin(zeros_.data()); });
  }

  void* stream() const { return stream_.get(); }
  void spoil() { zeros_.front() = 1; }

 private:
  static void hold_up(void* self) {
    const auto& zeros = *static_cast<QueuedZeros*>(self);
    zeros.gone_.wait_for(zeros.delay_);
  }

  CUcontext context_;
  std::vector<char> zeros_;
  std::chrono::milliseconds delay_;
  std::promise<void> going_;
  std::future<void> gone_ = going_.get_future();
  device::cuda::OwnedStream stream_;
};

class Cuda : public testing::Test {
 protected:
  void SetUp() override {
    try {
      Tensor::empty(U8, {0}, kGpu);
    } catch (const Error& error) {
      if (std::getenv("LOADSTONE_NEEDS_GPU") != nullptr) throw;  // NOLINT(concurrency-mt-unsafe)
      GTEST_SKIP() << error.what();
    }
    has_driver_ = true;
  }

  void TearDown() override {
    if (!has_driver_) return;
    CUcontext left = nullptr;
    EXPECT_NE(driver().cuCtxPopCurrent(&left), CUDA_SUCCESS) << "the thread was left in a context";
    EXPECT_EQ(memory().active, before_);
    if (take_counts == nullptr) return;
    const StandInCounts counts = faultless_counts();
    EXPECT_EQ(counts.device_bytes + counts.streams, 0);
    EXPECT_EQ(counts.events, counts.pinned_bytes / device::kSlabBytes) << "one for each slab stays";
    set_machine({});
  }

  static TensorMap mixed() {
    TensorMap tensors{{"large", filled({1100, 512})},
                      {"empty", filled({0, 3})},
                      {"scalar", filled({})},
                      {"ids", filled({7}).cast(I64)}};
    for (int i = 0; i < 20; ++i) tensors[fmt::format("small.{}.weight", i)] = filled({i + 1, 64});
    return tensors;
  }

  const TempFolder folder;

 private:
  bool has_driver_ = false;
  std::uint64_t before_ = memory().active;
};

class StandIn : public Cuda {
 protected:
  void SetUp() override {
    if (take_counts == nullptr) GTEST_SKIP() << "only the stand-in driver counts and fails";
    Cuda::SetUp();
    // So that the library starts with no slabs, as after `cudaDeviceReset`.
    for (const Device device : {kGpu, kSecondGpu}) reset_context(device.index);
  }
};

}  // namespace loadstone::test::cuda_test
