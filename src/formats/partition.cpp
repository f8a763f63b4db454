#include "formats/partition.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "core/messages.h"
#include "loadstone/text.h"

namespace loadstone::formats {
namespace {

/// Cuts the tensor along each axis in turn, wherever a box begins or ends. That leaves cells of
/// which each box has all or nothing, so a gap or an overlap shows as a cell's count of boxes.
class Arranger {
 public:
  Arranger(std::span<const Box> boxes, const std::function<std::string(std::size_t)>& holder_of,
           Budget& budget)
      : boxes_(boxes), holder_of_(holder_of), budget_(budget) {}

  /// `members` are the boxes that meet `region`, which is still whole from `axis` on.
  Cell divide(Box region, const std::vector<std::size_t>& members, std::size_t axis) const {
    budget_.spend(1, sizeof(Cell) + region.size() * sizeof(Range));
    if (members.empty()) {
      fail(ErrorCode::Malformed, "no part holds {}, so a rank's is missing", box_text(region));
    }
    if (axis == region.size()) return cell_of_one(std::move(region), members);

    std::vector<std::int64_t> bounds{0, region[axis].count};
    for (const std::size_t member : members) {
      bounds.insert(bounds.end(), {boxes_[member][axis].start, boxes_[member][axis].last() + 1});
    }
    std::ranges::sort(bounds);
    bounds.erase(std::unique(bounds.begin(), bounds.end()), bounds.end());
    if (bounds.size() == 2) return divide(std::move(region), members, axis + 1);

    std::vector<std::vector<std::size_t>> by_slab(bounds.size() - 1);
    for (const std::size_t member : members) {
      const Range& range = boxes_[member][axis];
      for (auto bound = std::ranges::lower_bound(bounds, range.start); *bound <= range.last();
           ++bound) {
        budget_.spend(sizeof(member));
        by_slab[bound - bounds.begin()].push_back(member);
      }
    }
    Cell cell{.axis = axis};
    for (std::size_t i = 0; i < by_slab.size(); ++i) {
      region[axis] = {bounds[i], bounds[i + 1] - bounds[i]};
      cell.slabs.push_back(divide(region, by_slab[i], axis + 1));
    }
    return cell;
  }

 private:
  Cell cell_of_one(Box region, const std::vector<std::size_t>& members) const {
    const Box& box = boxes_[members[0]];
    if (members.size() > 1) {
      fail(ErrorCode::Malformed, "its parts overlap: {} has {}, and {} has {}",
           holder_of_(members[0]), box_text(box), holder_of_(members[1]),
           box_text(boxes_[members[1]]));
    }
    for (std::size_t axis = 0; axis < region.size(); ++axis) region[axis].start -= box[axis].start;
    return {.fragment = members[0], .within_fragment = std::move(region)};
  }

  std::span<const Box> boxes_;
  const std::function<std::string(std::size_t)>& holder_of_;
  Budget& budget_;
};

bool is_box_of(const Box& box, const Shape& shape) {
  return std::ranges::equal(box, shape, [](const Range& range, std::int64_t length) {
    return range.start >= 0 && range.count <= length && range.start <= length - range.count;
  });
}

}  // namespace

Arrangement arrange(const Shape& shape, std::span<const Box> boxes,
                    const std::function<std::string(std::size_t)>& holder_of, Budget& budget) {
  Arrangement arrangement;
  std::map<std::vector<std::int64_t>, std::size_t> first_of_box;
  std::vector<std::size_t> distinct;
  for (std::size_t i = 0; i < boxes.size(); ++i) {
    if (!is_box_of(boxes[i], shape)) {
      fail(ErrorCode::Malformed, "{} has {}, which is no part of the shape {}", holder_of(i),
           box_text(boxes[i]), to_string(shape));
    }
    std::vector<std::int64_t> key;
    for (const Range& range : boxes[i]) key.insert(key.end(), {range.start, range.count});
    const auto [first, is_new] = first_of_box.try_emplace(std::move(key), i);
    arrangement.originals.push_back(first->second);
    if (is_new) distinct.push_back(i);
  }
  arrangement.whole = Arranger(boxes, holder_of, budget).divide(whole(shape), distinct, 0);
  return arrangement;
}

std::string box_text(const Box& box) {
  std::vector<std::string> ranges;
  for (const Range& range : box) {
    const auto end = static_cast<std::uint64_t>(range.start) + range.count;
    ranges.push_back(fmt::format("{}:{}", range.start, end));
  }
  return fmt::format("[{}]", fmt::join(ranges, ", "));
}

}  // namespace loadstone::formats
