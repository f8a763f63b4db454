#include "device/cuda/uploader.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <limits>
#include <vector>

#include "device/cuda/ring.h"

namespace loadstone::device::cuda {
namespace {

using kernels::CopyAxis;

/// Turns strided copies into as few of the driver's as it can: runs, and rows of runs.
class Sender final : public Slab {
 public:
  Sender(std::byte* bytes, CUstream stream) : bytes_(bytes), stream_(stream) {}

  std::byte* bytes() const override { return bytes_; }

  void send(const std::byte* in, std::byte* out, std::span<const CopyAxis> given,
            std::size_t unit_bytes) override {
    std::vector<CopyAxis> inner_first(given.begin(), given.end());
    std::ranges::sort(inner_first, {}, &CopyAxis::in_stride);
    std::vector<CopyAxis> axes{{static_cast<std::int64_t>(unit_bytes), 1, 1}};
    for (const CopyAxis& axis : inner_first) {
      CopyAxis& last = axes.back();
      if (axis.in_stride == last.count * last.in_stride &&
          axis.out_stride == last.count * last.out_stride) {
        last.count *= axis.count;
      } else if (axis.count > 1) {
        axes.push_back(axis);
      }
    }
    send_merged(in, out, axes);
  }

 private:
  static constexpr std::int64_t kLongestPitch = std::numeric_limits<int>::max();

  /// The first axis is a run of bytes.
  void send_merged(const std::byte* in, std::byte* out, std::span<const CopyAxis> axes) const {
    const std::int64_t run = axes.front().count;
    const CopyAxis& outer = axes.back();
    if (axes.size() == 1) {
      check(driver().cuMemcpyHtoDAsync(address_of(out), in, run, stream_), "copy to the device");
    } else if (axes.size() == 2 && outer.out_stride >= run && outer.out_stride <= kLongestPitch) {
      CUDA_MEMCPY2D rows{};  // NOLINT(*-enum-default-initialization): both are set below.
      rows.srcMemoryType = CU_MEMORYTYPE_HOST;
      rows.srcHost = in;
      rows.srcPitch = outer.in_stride;
      rows.dstMemoryType = CU_MEMORYTYPE_DEVICE;
      rows.dstDevice = address_of(out);
      rows.dstPitch = outer.out_stride;
      rows.WidthInBytes = run;
      rows.Height = outer.count;
      check(driver().cuMemcpy2DAsync(&rows, stream_), "copy rows to the device");
    } else {
      for (std::int64_t i = 0; i < outer.count; ++i) {
        send_merged(in + i * outer.in_stride, out + i * outer.out_stride,
                    axes.first(axes.size() - 1));
      }
    }
  }

  std::byte* bytes_;
  CUstream stream_;
};

class StreamUploader final : public Uploader {
 public:
  explicit StreamUploader(CUcontext context) : context_(context) {
    const InContext current(context_);
    for (OwnedStream& stream : streams_) stream = make_stream(context_);
  }

  void follow(void* stream) override {
    const InContext current(context_);
    const Event queued = mark(static_cast<CUstream>(stream));
    for (const OwnedStream& own : streams_) {
      check(driver().cuStreamWaitEvent(own.get(), queued.get(), 0), "follow the caller's stream");
    }
  }

  void with_slab(const std::function<void(Slab&)>& fill) override {
    const InContext current(context_);
    CUstream stream = streams_[turns_++ % streams_.size()].get();
    Ring::Loan loan = ring_->take(context_);
    try {
      Sender sender(loan.front().data(), stream);
      fill(sender);
      loan.front().mark_busy(context_, stream);
    } catch (...) {
      driver().cuStreamSynchronize(stream);  // No event follows the copies that did start.
      ring_->give_back(std::move(loan));
      throw;
    }
    ring_->give_back(std::move(loan));
  }

  void wait() override {
    const InContext current(context_);
    for (const OwnedStream& stream : streams_) {
      check(driver().cuStreamSynchronize(stream.get()), "finish a copy");
    }
  }

  std::shared_ptr<const void> slabs() const override { return ring_; }

 private:
  /// The stream may be another device's.
  static Event mark(CUstream stream) {
    CUcontext owner = nullptr;
    check(driver().cuStreamGetCtx(stream, &owner), "use the caller's stream");
    const InContext current(owner);
    Event event = make_event(owner);
    check(driver().cuEventRecord(event.get(), stream), "use the caller's stream");
    return event;
  }

  CUcontext context_;
  std::shared_ptr<Ring> ring_ = Ring::shared();
  std::array<OwnedStream, 2> streams_;  // So that one copy is set up while another runs.
  std::atomic<std::size_t> turns_ = 0;
};

}  // namespace

std::unique_ptr<Uploader> make_uploader(CUcontext context) {
  return std::make_unique<StreamUploader>(context);
}

}  // namespace loadstone::device::cuda
