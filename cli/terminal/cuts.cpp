#include "terminal/cuts.h"

#include <fmt/format.h>

#include <set>
#include <vector>

namespace loadstone::cli {

std::string cut_text(const TensorInfo& info, std::span<const StoredPart> parts) {
  if (parts.empty()) return "";
  std::set<Shape> corners;
  std::vector<std::set<std::int64_t>> starts(parts.front().offsets.size());
  for (const StoredPart& part : parts) {
    corners.insert(part.offsets);
    for (std::size_t axis = 0; axis < starts.size(); ++axis)
      starts[axis].insert(part.offsets[axis]);
  }
  std::vector<std::size_t> counts;
  counts.reserve(starts.size());
  for (const auto& along_axis : starts) counts.push_back(along_axis.size());
  std::string text = corners.size() == 1 ? "whole" : fmt::to_string(fmt::join(counts, " x "));
  if (corners.size() > 1 && starts.size() != info.shape.size()) text += " flat";
  const std::size_t copies = parts.size() / corners.size();
  return copies > 1 ? fmt::format("{}, {} copies", text, copies) : text;
}

}  // namespace loadstone::cli
