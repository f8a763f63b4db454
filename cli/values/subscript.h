#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "loadstone/dtype.h"

namespace loadstone::cli {

/// The positions that a subscript picks on one axis. All of them exist.
struct Positions {
  std::int64_t start = 0;
  std::int64_t step = 1;  ///< May be negative.
  std::int64_t count = 0;
  bool drop_axis = false;  ///< It was an index rather than a range.

  std::int64_t operator[](std::int64_t i) const { return start + i * step; }
};

/// Applies Python's subscript syntax (`0:4,::2`, `-1`, `[...,0]`) to a shape, giving one item for
/// each axis. Throws `InvalidArgument` for bad syntax, and `ShapeMismatch` if it does not fit.
std::vector<Positions> parse_subscript(std::string_view text, const Shape& shape);

}  // namespace loadstone::cli
