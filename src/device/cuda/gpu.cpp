#include "device/cuda/gpu.h"

#include <map>
#include <mutex>

#include "core/memory_counters.h"
#include "core/messages.h"
#include "device/cuda/driver.h"
#include "device/cuda/uploader.h"

namespace loadstone::device::cuda {
namespace {

class Allocation {
 public:
  Allocation(CUcontext context, std::size_t size)
      : context_(context), address_(reserve(context, size)), counted_(MemoryKind::Owned, size) {}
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
  CountedBytes counted_;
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
  }

  std::uint64_t free_bytes() const override {
    const InContext current(context_);
    std::size_t free = 0;
    std::size_t total = 0;
    check(driver().cuMemGetInfo(&free, &total), "measure the free memory");
    return free;
  }

  Buffer allocate(std::size_t size) const override {
    const auto allocation = std::make_shared<Allocation>(context_, size);
    return {allocation->data(), size, allocation, device_};
  }

  std::unique_ptr<Uploader> uploader() const override { return make_uploader(context_); }

  void synchronize() const override {
    const InContext current(context_);
    check(driver().cuCtxSynchronize(), "finish the device's work");
  }

  void download(const std::byte* in, std::span<std::byte> out) const override {
    const InContext current(context_);
    check(driver().cuMemcpyDtoH(out.data(), address_of(in), out.size()), "copy from the device");
  }

 private:
  Device device_;
  CUcontext context_ = nullptr;
};

}  // namespace

const Accelerator& gpu(int index) {
  static std::mutex mutex;
  static auto* const opened = new std::map<int, Gpu>;  // Other threads may outlive the statics.
  const std::lock_guard lock(mutex);
  return opened->try_emplace(index, index).first->second;
}

}  // namespace loadstone::device::cuda
