#include "formats/pytorch/mesh_cuts.h"

#include <algorithm>
#include <ranges>

#include "core/messages.h"

namespace loadstone::formats::pytorch {
namespace {

/// As `torch.chunk`, with an empty chunk for each surplus index.
Range chunk_of(const Range& range, std::int64_t index, std::int64_t count) {
  const std::int64_t size = (range.count + count - 1) / count;
  const std::int64_t start = std::min(index * size, range.count);
  return {range.start + start, std::min(size, range.count - start)};
}

/// The cuts of one axis, in the order in which they apply. That is the mesh's order, but for a
/// split factor that later dimensions make up: it says that those cut first, as when FSDP2 cuts
/// what tensor parallelism has left.
std::vector<MeshCut> cuts_in_order(std::span<const MeshCut> cuts, std::size_t axis,
                                   std::size_t rank) {
  std::vector<MeshCut> order;
  for (MeshCut cut : std::views::reverse(cuts)) {
    if (resolve_axis(cut.axis, rank) != axis) continue;
    auto place = order.begin();
    std::int64_t made_up = 1;
    while (made_up < cut.split_factor && place != order.end() && place->split_factor == 1) {
      made_up *= (place++)->world_size;
    }
    if (made_up != cut.split_factor) place = order.begin();
    if (place != order.begin()) cut.split_factor = 1;
    order.insert(place, cut);
  }
  return order;
}

/// What is left of `held` after one more cut.
std::vector<Range> cut_again(const std::vector<Range>& held, const MeshCut& cut) {
  Range all;
  for (const Range& range : held) all.count += range.count;
  std::vector<Range> left;
  auto from = held.begin();
  std::int64_t passed = 0;  // The length of the ranges before `from`.
  for (std::int64_t segment = 0; segment < cut.split_factor; ++segment) {
    Range wanted = chunk_of(chunk_of(all, segment, cut.split_factor), cut.rank, cut.world_size);
    while (wanted.count > 0) {
      while (passed + from->count <= wanted.start) passed += (from++)->count;
      const std::int64_t start = from->start + wanted.start - passed;
      const std::int64_t count = std::min(wanted.count, passed + from->count - wanted.start);
      if (left.empty() || left.back().last() + 1 != start) left.push_back({start, 0});
      left.back().count += count;
      wanted = {wanted.start + count, wanted.count - count};
    }
  }
  return left;
}

}  // namespace

HeldRanges held_ranges(const Shape& shape, std::span<const MeshCut> cuts, Budget& budget) {
  constexpr std::size_t kMostCuts = 16;
  if (cuts.size() > kMostCuts) {
    fail(ErrorCode::InvalidArgument, "its mesh has more than {} dimensions", kMostCuts);
  }
  for (const MeshCut& cut : cuts) {
    if (cut.rank < 0 || cut.rank >= cut.world_size || cut.split_factor < 1) {
      fail(ErrorCode::InvalidArgument, "there is no rank {} of {} with a split factor of {}",
           cut.rank, cut.world_size, cut.split_factor);
    }
    resolve_axis(cut.axis, shape.size());
    budget.spend(cut.split_factor, sizeof(Range));
  }
  HeldRanges held(shape.size());
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] > 0) held[axis] = {{0, shape[axis]}};
    for (const MeshCut& cut : cuts_in_order(cuts, axis, shape.size())) {
      held[axis] = cut_again(held[axis], cut);
    }
  }
  return held;
}

Shape local_shape(const HeldRanges& held) {
  Shape shape(held.size());
  for (std::size_t axis = 0; axis < held.size(); ++axis) {
    for (const Range& range : held[axis]) shape[axis] += range.count;
  }
  return shape;
}

std::vector<HeldBox> held_boxes(const HeldRanges& held, Budget& budget) {
  std::vector<HeldBox> boxes(1);
  for (const std::vector<Range>& ranges : held) {
    budget.require(boxes.size() * ranges.size(), sizeof(HeldBox) + 2 * held.size() * sizeof(Range));
    std::vector<HeldBox> longer;
    for (const HeldBox& box : boxes) {
      std::int64_t local = 0;
      for (const Range& range : ranges) {
        longer.push_back(box);
        longer.back().in_whole.push_back(range);
        longer.back().in_local.push_back({local, range.count});
        local += range.count;
      }
    }
    boxes = std::move(longer);
  }
  budget.spend(boxes.size(), sizeof(HeldBox) + 2 * held.size() * sizeof(Range));
  return boxes;
}

}  // namespace loadstone::formats::pytorch
