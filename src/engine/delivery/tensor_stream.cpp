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
    const std::uint64_t limit = options_.memory_limit != 0 ? options_.memory_limit : UINT64_MAX;
    while (started_ < infos.size() && bytes_ahead_ < kAheadBytes && groups_.size() < kAheadGroups) {
      std::size_t end = started_ + 1;
      std::uint64_t bytes = infos[started_].bytes;
      while (end < infos.size() && end - started_ < kGroupTensors &&
             bytes + infos[end].bytes <= std::min(kGroupBytes, limit) &&
             infos[end].dtype != DType::Unknown) {
        bytes += infos[end++].bytes;
      }
      // What is large, has no room yet or will fail waits for its turn.
      if (!groups_.empty() && (bytes > kAheadBytes || bytes_ahead_ + bytes > limit ||
                               infos[started_].dtype == DType::Unknown)) {
        return;
      }
      delivery_->start_tensors(started_, end, groups_.emplace_back());
      started_ = end;
      bytes_ahead_ += bytes;
    }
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
