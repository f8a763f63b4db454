#include "device/cuda/uploader.h"

#include <array>
#include <atomic>
#include <utility>

#include "device/cuda/strided_copy.h"

namespace loadstone::device::cuda {
namespace {

class SlabOnStream final : public Slab {
 public:
  SlabOnStream(Link& link, CUstream stream) : stream_(stream), loan_(link.ring().take(stream)) {}

  std::byte* bytes() const override { return loan_->bytes; }

  void send(const std::byte* in, std::byte* out, std::span<const kernels::CopyAxis> axes,
            std::size_t unit_bytes) override {
    upload_strided(in, out, axes, unit_bytes, stream_);
  }

  /// Ends the filling.
  void finish() { loan_.mark_busy(); }

 private:
  CUstream stream_;
  Ring::Loan loan_;
};

class StreamUploader final : public Uploader {
 public:
  explicit StreamUploader(std::shared_ptr<Link> link) : link_(std::move(link)) {
    for (Lane& lane : lanes_) {
      lane.stream = make_stream(link_->context());
      lane.drained = make_event(link_->context());
    }
  }

  void follow(void* stream) override {
    const InContext current(link_->context());
    const Event queued = mark(static_cast<CUstream>(stream));
    for (const Lane& lane : lanes_) {
      check(driver().cuStreamWaitEvent(lane.stream.get(), queued.get(), 0),
            "follow the caller's stream");
    }
  }

  void with_slab(const std::function<void(Slab&)>& fill) override {
    const InContext current(link_->context());
    SlabOnStream slab(*link_, lanes_[turns_++ % lanes_.size()].stream.get());
    fill(slab);
    slab.finish();
  }

  void wait() override {
    const InContext current(link_->context());
    for (const Lane& lane : lanes_) {
      check(driver().cuEventRecord(lane.drained.get(), lane.stream.get()), "follow a copy");
    }
    for (const Lane& lane : lanes_) wait_for(lane.drained);
  }

 private:
  struct Lane {
    OwnedStream stream;
    Event drained;
  };

  /// An event after the work that is now on the stream, which may be another device's.
  static Event mark(CUstream stream) {
    CUcontext owner = nullptr;
    check(driver().cuStreamGetCtx(stream, &owner), "use the caller's stream");
    const InContext current(owner);
    Event event = make_event(owner);
    check(driver().cuEventRecord(event.get(), stream), "use the caller's stream");
    return event;
  }

  std::shared_ptr<Link> link_;
  std::array<Lane, 2> lanes_;  // Several, so that one copy is set up while another runs.
  std::atomic<std::size_t> turns_ = 0;
};

}  // namespace

std::unique_ptr<Uploader> make_uploader(std::shared_ptr<Link> link) {
  return std::make_unique<StreamUploader>(std::move(link));
}

}  // namespace loadstone::device::cuda
