#include "device/cuda/gpu.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <optional>

#include "core/messages.h"
#include "device/cuda/driver.h"
#include "device/cuda/link.h"
#include "device/cuda/uploader.h"
#include "io/system/system.h"

namespace loadstone::device::cuda {
namespace {

constexpr std::size_t kMostPinnedByProcess = 512 * kMiB;
constexpr std::size_t kMostPinnedForDevice = 128 * kMiB;
/// `CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID`, which headers before CUDA 12.2 lack.
constexpr int kHostNumaNode = 134;

/// Nothing if the driver is too old to know the attribute, or has no answer.
std::optional<int> attribute_of(CUdevice device, int attribute) {
  int value = -1;
  driver().cuDeviceGetAttribute(&value, static_cast<CUdevice_attribute>(attribute), device);
  return value < 0 ? std::nullopt : std::optional(value);
}

class Allocation {
 public:
  Allocation(CUcontext context, std::size_t size)
      : context_(context), address_(reserve(context, size)) {}
  Allocation(const Allocation&) = delete;
  Allocation& operator=(const Allocation&) = delete;
  ~Allocation() {
    release_in(context_, [this] { driver().cuMemFree(address_); });
  }

  const void* data() const noexcept {
    return reinterpret_cast<const void*>(address_);  // NOLINT(performance-no-int-to-ptr)
  }

 private:
  static CUdeviceptr reserve(CUcontext context, std::size_t size) {
    const InContext current(context);
    CUdeviceptr address = 0;
    check(driver().cuMemAlloc(&address, size),
          fmt::format("allocate {} bytes", grouped(size)).c_str());
    return address;
  }

  CUcontext context_;
  CUdeviceptr address_;
};

class Gpu final : public Accelerator {
 public:
  /// The context is never released: making it again takes a large part of a second.
  explicit Gpu(int index) : device_{DeviceKind::Cuda, index} {
    start_driver();
    int count = 0;
    check(driver().cuDeviceGetCount(&count), "count the devices");
    if (index < 0 || index >= count) {
      fail(ErrorCode::Device, "there is no such device: this process sees {}, counted from 0",
           count);
    }
    CUdevice handle = 0;
    check(driver().cuDeviceGet(&handle, index), "find the device");
    check(driver().cuDevicePrimaryCtxRetain(&context_, handle), "open the device");
    shares_host_memory_ = attribute_of(handle, CU_DEVICE_ATTRIBUTE_INTEGRATED) == 1;
    numa_node_ = attribute_of(handle, kHostNumaNode);
    most_pinned_bytes_ = std::min(kMostPinnedForDevice, kMostPinnedByProcess / count);
  }

  std::uint64_t free_bytes() const override {
    const InContext current(context_);
    std::size_t free = 0;
    std::size_t total = 0;
    check(driver().cuMemGetInfo(&free, &total), "measure the free memory");
    // There the driver counts the page cache as used, though the system would give it up.
    return shares_host_memory_ ? io::system::available_memory().value_or(free) : free;
  }

  Buffer allocate(std::size_t size) const override {
    const auto allocation = std::make_shared<Allocation>(context_, size);
    return {allocation->data(), size, allocation, device_};
  }

  std::unique_ptr<Uploader> uploader() const override {
    const InContext current(context_);
    return make_uploader(link());
  }

  void synchronize() const override {
    const InContext current(context_);
    check(driver().cuCtxSynchronize(), "finish the device's work");
  }

  void download(const std::byte* in, std::span<std::byte> out) const override {
    const InContext current(context_);
    link()->download(in, out);
  }

 private:
  /// The context is the thread's.
  std::shared_ptr<Link> link() const {
    const std::lock_guard lock(mutex_);
    if (!link_ || !link_->ring().is_valid()) {
      link_ = std::make_shared<Link>(context_, most_pinned_bytes_, numa_node_);
    }
    return link_;
  }

  Device device_;
  CUcontext context_ = nullptr;
  bool shares_host_memory_ = false;
  std::optional<int> numa_node_;
  std::size_t most_pinned_bytes_ = 0;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<Link> link_;
};

}  // namespace

const Accelerator& gpu(int index) {
  static std::mutex mutex;
  static auto* const opened = new std::map<int, Gpu>;  // Other threads may outlive the statics.
  const std::lock_guard lock(mutex);
  return opened->try_emplace(index, index).first->second;
}

}  // namespace loadstone::device::cuda
