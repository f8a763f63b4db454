#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <span>

#include "core/align.h"
#include "kernels/copy.h"
#include "loadstone/device.h"
#include "loadstone/io.h"
#include "loadstone/memory.h"

namespace loadstone::device {

inline constexpr std::size_t kSlabBytes = kHugePage;

/// Host memory on loan, from which copies to one device start.
class Slab {
 public:
  /// `kSlabBytes` of them. What has been sent must not be changed.
  virtual std::byte* bytes() const = 0;
  /// Starts a copy, as `kernels::copy_strided` would make it, to the device.
  virtual void send(const std::byte* in, std::byte* out, std::span<const kernels::CopyAxis> axes,
                    std::size_t unit_bytes) = 0;

 protected:
  ~Slab() = default;
};

/// One delivery's way to one device. Destroying it waits for its copies.
class Uploader {
 public:
  Uploader() = default;
  Uploader(const Uploader&) = delete;
  Uploader& operator=(const Uploader&) = delete;
  virtual ~Uploader() = default;

  /// Later copies begin after the work that is now queued on `LoadOptions::stream`.
  virtual void follow(void* stream) = 0;
  /// Lends a slab whose earlier copies have ended. Called from many threads at once.
  virtual void with_slab(const std::function<void(Slab&)>& fill) = 0;
  /// Waits for the copies so far, and throws if one failed.
  virtual void wait() = 0;
};

/// A device whose memory the host cannot address. Every call leaves the thread as it found it.
class Accelerator {
 public:
  Accelerator() = default;
  Accelerator(const Accelerator&) = delete;
  Accelerator& operator=(const Accelerator&) = delete;
  virtual ~Accelerator() = default;

  virtual std::uint64_t free_bytes() const = 0;
  /// One allocation of the driver's, which `memory()` does not count.
  virtual Buffer allocate(std::size_t size) const = 0;
  virtual std::unique_ptr<Uploader> uploader() const = 0;
  /// Waits for all the work on the device.
  virtual void synchronize() const = 0;
  virtual void download(const std::byte* in, std::span<std::byte> out) const = 0;
};

/// Null for the cpu. It lives as long as the process. Throws if the device cannot be used.
const Accelerator* accelerator(Device device);

/// Throws if the device cannot be used.
inline void require_supported(Device device) { accelerator(device); }

/// The devices whose queued work has been waited for, so that their memory can be read.
using SynchronizedDevices = std::set<const Accelerator*>;

/// The buffer's bytes, wherever they lie. It first waits for the work that is queued on the
/// buffer's device, unless `synchronized` has that device, to which it is then added.
std::shared_ptr<const Source> buffer_source(Buffer buffer,
                                            SynchronizedDevices* synchronized = nullptr);

}  // namespace loadstone::device
