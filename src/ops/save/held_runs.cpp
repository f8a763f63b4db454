#include "ops/save/held_runs.h"

#include <algorithm>

namespace loadstone::ops {

HeldRuns::HeldRuns(const DTypeInfo& type, const Shape& whole, formats::pytorch::HeldRanges held)
    : type_(type), held_(std::move(held)), strides_(row_major_strides(whole)) {
  while (!held_.empty() && held_.back().front().count == whole[held_.size() - 1]) held_.pop_back();
  if (held_.empty()) {
    held_ = {{{0, element_count(whole)}}};
    strides_ = {1};
  }
  range_of_axis_.resize(held_.size());
  step_in_range_.resize(held_.size());
  begin_run();
}

io::ByteRange HeldRuns::next(std::uint64_t most) {
  if (rest_of_run_.size == 0) {
    advance();
    begin_run();
  }
  const io::ByteRange taken{rest_of_run_.offset, std::min(most, rest_of_run_.size)};
  rest_of_run_ = {taken.end(), rest_of_run_.size - taken.size};
  return taken;
}

void HeldRuns::begin_run() {
  std::int64_t first = 0;
  for (std::size_t axis = 0; axis < held_.size(); ++axis) {
    first += (held_[axis][range_of_axis_[axis]].start + step_in_range_[axis]) * strides_[axis];
  }
  const std::int64_t count = held_.back()[range_of_axis_.back()].count * strides_[held_.size() - 1];
  if (first % type_.block_elements != 0 || count % type_.block_elements != 0) {
    fail_splits_blocks(type_.dtype);
  }
  rest_of_run_ = {static_cast<std::uint64_t>(bytes_of(type_, first)),
                  static_cast<std::uint64_t>(bytes_of(type_, count))};
}

void HeldRuns::advance() {
  for (std::size_t axis = held_.size(); axis-- > 0;) {
    const bool is_last = axis + 1 == held_.size();
    if (!is_last && ++step_in_range_[axis] < held_[axis][range_of_axis_[axis]].count) return;
    step_in_range_[axis] = 0;
    if (++range_of_axis_[axis] < held_[axis].size()) return;
    range_of_axis_[axis] = 0;
  }
}

}  // namespace loadstone::ops
