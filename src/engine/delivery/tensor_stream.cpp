#include <algorithm>
#include <cstdint>
#include <deque>

#include "engine/delivery/delivery.h"

namespace loadstone {
namespace {

using engine::Delivery;

/// Tensors are loaded in groups, so that small ones share huge pages and all threads have work.
constexpr std::uint64_t kGroupBytes = 16 * kMiB;
constexpr std::size_t kGroupTensors = 4096;
/// Nothing new is started while this much waits to be handed out.
constexpr std::uint64_t kAheadBytes = 32 * kMiB;
constexpr std::size_t kAheadGroups = 3;
/// A device's link moves those in a millisecond, and would idle while a large tensor is handed
/// over. So there, reading goes on until this much is on its way behind the next tensor.
constexpr std::uint64_t kDeviceGroupBytes = 32 * kMiB;
constexpr std::uint64_t kDeviceAheadBytes = 128 * kMiB;
constexpr std::size_t kDeviceAheadGroups = 8;

class TensorProducer final : public detail::Producer<NamedTensor> {
 public:
  TensorProducer(Checkpoint checkpoint, LoadOptions options)
      : checkpoint_(std::move(checkpoint)), options_(std::move(options)) {}

  std::optional<NamedTensor> next() override {
    if (!delivery_) delivery_.emplace(checkpoint_, options_);
    delivery_->advance();
    if (handed_out_ == checkpoint_.size()) return std::nullopt;
    read_ahead();

    Delivery::Pending& group = groups_.front();
    if (taken_from_group_ == 0) delivery_->finish(group);
    const TensorInfo& info = checkpoint_.infos()[handed_out_++];
    NamedTensor item{info.name, std::move(group.tensors[taken_from_group_++])};
    bytes_ahead_ -= info.bytes;
    if (taken_from_group_ == group.tensors.size()) {
      groups_.pop_front();
      taken_from_group_ = 0;
    }
    return item;
  }

 private:
  void read_ahead() {
    const std::span<const TensorInfo> infos = checkpoint_.infos();
    const std::uint64_t group_bytes =
        std::min(delivery_->plan().uploads ? kDeviceGroupBytes : kGroupBytes, limit());
    while (started_ < infos.size() && wants_more()) {
      std::size_t end = started_ + 1;
      std::uint64_t bytes = infos[started_].bytes;
      while (end < infos.size() && end - started_ < kGroupTensors &&
             bytes + infos[end].bytes <= group_bytes && infos[end].dtype != DType::Unknown) {
        bytes += infos[end++].bytes;
      }
      // What has no room yet, or will fail, waits for its turn.
      if (!groups_.empty() && (infos[started_].dtype == DType::Unknown || !has_room_for(bytes))) {
        return;
      }
      delivery_->start_tensors(started_, end, groups_.emplace_back());
      started_ = end;
      bytes_ahead_ += bytes;
    }
  }

  std::uint64_t limit() const {
    return options_.memory_limit != 0 ? options_.memory_limit : UINT64_MAX;
  }

  bool is_little_ahead() const {
    return bytes_ahead_ < kAheadBytes && groups_.size() < kAheadGroups;
  }

  bool wants_more() const {
    if (is_little_ahead()) return true;
    return delivery_->plan().uploads && groups_.size() < kDeviceAheadGroups &&
           bytes_ahead_ - checkpoint_.infos()[handed_out_].bytes < kDeviceAheadBytes;
  }

  bool has_room_for(std::uint64_t bytes) const {
    if (bytes_ahead_ + bytes > limit()) return false;
    if (is_little_ahead() && bytes <= kAheadBytes) return true;
    // Most of the device's free memory is left to the caller.
    return delivery_->plan().uploads &&
           bytes <= device::accelerator(options_.device)->free_bytes() / 4;
  }

  Checkpoint checkpoint_;
  LoadOptions options_;
  std::deque<Delivery::Pending> groups_;
  std::size_t started_ = 0;
  std::size_t handed_out_ = 0;
  std::size_t taken_from_group_ = 0;
  std::uint64_t bytes_ahead_ = 0;
  std::optional<Delivery> delivery_;  // Last, so that its threads stop before the tensors go.
};

}  // namespace

Stream<NamedTensor> Checkpoint::stream(const LoadOptions& options) const {
  return Stream<NamedTensor>(
      std::make_unique<TensorProducer>(engine::in_dtype(*this, options), options));
}

}  // namespace loadstone
