#include "device/cuda/uploader.h"

#include <array>
#include <atomic>
#include <mutex>
#include <utility>
#include <vector>

#include "core/box.h"
#include "device/cuda/convert_launch.h"
#include "device/cuda/strided_copy.h"

namespace loadstone::device::cuda {
namespace {

/// The word at the end of a slab in which a conversion reports an overflow. Whoever first knows
/// that the conversion has ended reads it: the uploader, or the next user of the slab.
class OverflowFlag {
 public:
  OverflowFlag(std::byte* slab, std::size_t tag)
      : word_(reinterpret_cast<std::uint32_t*>(slab + kConversionBytes)), tag_(tag) {
    *word_ = 0;
  }

  std::uint32_t* word() const noexcept { return word_; }
  std::size_t tag() const noexcept { return tag_; }

  /// Call it only once the conversion has ended.
  bool read() {
    const std::lock_guard lock(mutex_);
    if (!is_set_) is_set_ = *word_ != 0;
    return *is_set_;
  }

 private:
  std::uint32_t* word_;
  std::size_t tag_;
  std::mutex mutex_;
  std::optional<bool> is_set_;
};

class SlabOnStream final : public Slab {
 public:
  SlabOnStream(Link& link, CUstream stream)
      : link_(link), stream_(stream), loan_(link.ring().take(stream)) {}

  std::byte* bytes() const override { return loan_->bytes; }

  void send(const std::byte* in, std::byte* out, std::span<const kernels::CopyAxis> axes,
            std::size_t unit_bytes) override {
    upload_strided(in, out, axes, unit_bytes, stream_);
  }

  void convert(const kernels::Conversion& conversion, std::size_t tag) override {
    flag_ = std::make_shared<OverflowFlag>(bytes(), tag);
    loan_->before_reuse = [flag = flag_] { flag->read(); };

    const DTypeInfo& stored = dtype_info(conversion.from);
    ConvertLaunch launch{
        .conversion = conversion,
        .input_bytes = static_cast<std::uint32_t>(bytes_of(stored, conversion.count)),
        .block_input_bytes = static_cast<std::uint32_t>(bytes_of(stored, kBlockValues)),
        .overflowed = flag_->word()};
    const CUdeviceptr shift = device_address_of(bytes()) - address_of(bytes());
    const auto shift_to_device = [shift]<class T>(T*& pointer) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the address is the device's.
      if (pointer)
        pointer = reinterpret_cast<T*>(reinterpret_cast<std::uintptr_t>(pointer) + shift);
    };
    shift_to_device(launch.conversion.in);
    shift_to_device(launch.conversion.scales);
    shift_to_device(launch.overflowed);

    std::array<void*, 1> arguments{&launch};
    const auto blocks = static_cast<unsigned>(divide_up(conversion.count, kBlockValues));
    check(driver().cuLaunchKernel(link_.convert_kernel(), blocks, 1, 1, kConvertThreads, 1, 1, 0,
                                  stream_, arguments.data(), nullptr),
          "convert values on the device");
  }

  /// Ends the filling. Gives the flag of its conversion, or null.
  std::shared_ptr<OverflowFlag> finish() {
    loan_.mark_busy();
    return flag_;
  }

 private:
  Link& link_;
  CUstream stream_;
  Ring::Loan loan_;
  std::shared_ptr<OverflowFlag> flag_;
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

  bool converts() override {
    const InContext current(link_->context());
    return link_->convert_kernel() != nullptr;
  }

  void with_slab(const std::function<void(Slab&)>& fill) override {
    const InContext current(link_->context());
    SlabOnStream slab(*link_, lanes_[turns_++ % lanes_.size()].stream.get());
    fill(slab);
    if (std::shared_ptr<OverflowFlag> flag = slab.finish()) {
      const std::lock_guard lock(mutex_);
      flags_.push_back(std::move(flag));
    }
  }

  std::vector<std::size_t> wait() override {
    const InContext current(link_->context());
    std::vector<std::shared_ptr<OverflowFlag>> flags;
    {
      const std::lock_guard lock(mutex_);
      flags.swap(flags_);
    }
    for (const Lane& lane : lanes_) {
      check(driver().cuEventRecord(lane.drained.get(), lane.stream.get()), "follow a copy");
    }
    for (const Lane& lane : lanes_) wait_for(lane.drained);

    std::vector<std::size_t> overflowed;
    for (const auto& flag : flags) {
      if (flag->read()) overflowed.push_back(flag->tag());
    }
    return overflowed;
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
  std::mutex mutex_;
  std::vector<std::shared_ptr<OverflowFlag>> flags_;  // Of the conversions since the last wait.
};

}  // namespace

std::unique_ptr<Uploader> make_uploader(std::shared_ptr<Link> link) {
  return std::make_unique<StreamUploader>(std::move(link));
}

}  // namespace loadstone::device::cuda
