#include "engine/sharding.h"

#include <algorithm>

#include "core/messages.h"
#include "engine/steps/steps.h"

namespace loadstone::engine {
namespace {

/// Gives its length to the segment that has none.
void fit_segments(std::vector<Segment>& segments, std::int64_t length) {
  if (segments.empty()) segments.emplace_back();
  std::int64_t left = length;
  for (const Segment& segment : segments) {
    if (segment.length < 0 || segment.heads < 0) {
      fail(ErrorCode::InvalidArgument, "a segment cannot have length {} and {} heads",
           segment.length, segment.heads);
    }
    if (segment.length > left) {
      fail(ErrorCode::ShapeMismatch, "the segments are longer than its axis of {}", length);
    }
    left -= segment.length;
  }
  if (std::ranges::count(segments, 0, &Segment::length) > 1) {
    fail(ErrorCode::InvalidArgument, "only one segment can have length 0 and take what is left");
  }
  if (const auto rest = std::ranges::find(segments, 0, &Segment::length); rest != segments.end()) {
    rest->length = left;
  } else if (left != 0) {
    fail(ErrorCode::ShapeMismatch, "the segments cover {} of its axis of {}", length - left,
         length);
  }
}

/// A slice whose gaps may be read through. That reads the tensor at most once for each segment,
/// where doing so for the tiles of a transposed tensor would read it once for each tile.
class RankSlice final : public DerivedStep {
 public:
  RankSlice(const StepPtr& slice, std::size_t axis)
      : DerivedStep(slice->dtype(), slice->shape(), slice), axis_(axis) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    // A step that throws ends the delivery, and its workers with it.
    const bool before = worker.gaps_are_foreign;
    worker.gaps_are_foreign = before || has_no_other_gaps(box);
    input().produce(box, out, worker);
    worker.gaps_are_foreign = before;
  }
  const std::byte* peek(const Box& box, Worker& worker) const override {
    return input().peek(box, worker);
  }
  std::optional<Extent> extent(const Box& box) const override { return input().extent(box); }

 private:
  /// Whether the box is whole along the cut axis, and along those that are stored inside it.
  bool has_no_other_gaps(const Box& box) const {
    for (const std::size_t axis : storage_order()) {
      if (box[axis].count != shape()[axis]) return false;
      if (axis == axis_) break;
    }
    return true;
  }

  std::size_t axis_;
};

}  // namespace

AxisDivision::AxisDivision(std::int64_t length, std::vector<Segment> segments, int world_size) {
  fit_segments(segments, length);
  std::int64_t start = 0;
  for (const Segment& segment : segments) {
    if (segment.length == 0) continue;
    const std::int64_t units = segment.heads == 0 ? segment.length : segment.heads;
    if (segment.length % units != 0) {
      fail(ErrorCode::ShapeMismatch, "a segment of {} does not hold {} equal heads", segment.length,
           units);
    }
    const bool is_copied = segment.heads != 0 && units < world_size;
    if (is_copied && world_size % units != 0) {
      fail(ErrorCode::InvalidArgument,
           "{} heads cannot be copied evenly to {} ranks; use at most {} ranks, or a multiple",
           units, world_size, units);
    }
    pieces_.push_back({{start, start + segment.length},
                       ((units - 1) / world_size + 1) * (segment.length / units),
                       is_copied ? world_size / units : 1});
    start += segment.length;
  }
}

Portion AxisDivision::portion_of(int rank) const {
  Portion portion;
  for (const auto& [stretch, per_rank, copies] : pieces_) {
    const std::int64_t index = rank / copies;
    if (index > (stretch.end - stretch.start - 1) / per_rank) continue;
    const std::int64_t start = stretch.start + index * per_rank;
    if (portion.empty() || portion.back().end != start) portion.push_back({start, start});
    portion.back().end = start + std::min(per_rank, stretch.end - start);
  }
  return portion;
}

std::optional<std::int64_t> AxisDivision::cut_inside(std::int64_t block) const {
  for (const auto& [stretch, per_rank, copies] : pieces_) {
    if (stretch.start % block != 0) return stretch.start;
    if (per_rank < stretch.end - stretch.start && per_rank % block != 0) {
      return stretch.start + per_rank;
    }
  }
  return std::nullopt;
}

StepPtr portion_step(const StepPtr& input, std::size_t axis, const Portion& portion) {
  Box box = whole(input->shape());
  if (box[axis].count == 0 || portion == Portion{{0, box[axis].count}}) return input;
  std::vector<StepPtr> slices;
  const Portion nothing(1);
  for (const auto& [start, end] : portion.empty() ? nothing : portion) {
    box[axis] = {start, end - start};
    slices.push_back(std::make_shared<RankSlice>(slice_step(input, box), axis));
  }
  return slices.size() == 1 ? slices.front() : concat_step(slices, axis);
}

}  // namespace loadstone::engine
