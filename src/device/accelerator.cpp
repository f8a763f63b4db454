#include "device/accelerator.h"

#include "core/messages.h"
#include "device/cuda/gpu.h"
#include "io/device_source.h"
#include "io/memory_io.h"

namespace loadstone::device {
namespace {

class DeviceBytes final : public io::DeviceSource {
 public:
  DeviceBytes(const Accelerator& holder, Buffer buffer)
      : holder_(holder), buffer_(std::move(buffer)) {}

  std::string name() const override { return fmt::format("<{}>", to_string(buffer_.device())); }
  std::uint64_t size() const override { return buffer_.size(); }
  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    holder_.download(buffer_.data() + offset, out);
  }

 private:
  const Accelerator& holder_;
  Buffer buffer_;
};

}  // namespace

const Accelerator* accelerator(Device device) {
  if (device.kind == DeviceKind::Cpu) return nullptr;
#ifdef LOADSTONE_CUDA
  try {
    return &cuda::gpu(device.index);
  } catch (const Error& error) {
    fail_at(to_string(device), error);
  }
#else
  fail(ErrorCode::Unsupported,
       "{}: this Loadstone was built without CUDA; install the CUDA toolkit and build it with "
       "-DLOADSTONE_CUDA=ON",
       to_string(device));
#endif
}

std::shared_ptr<const Source> buffer_source(Buffer buffer, SynchronizedDevices* synchronized) {
  const Accelerator* holder = accelerator(buffer.device());
  if (holder == nullptr) return std::make_shared<io::MemorySource>(std::move(buffer));
  if (synchronized == nullptr || synchronized->insert(holder).second) holder->synchronize();
  return std::make_shared<DeviceBytes>(*holder, std::move(buffer));
}

}  // namespace loadstone::device
