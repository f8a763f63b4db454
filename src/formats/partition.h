#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "core/box.h"
#include "formats/budget.h"
#include "formats/layout.h"

// A tensor whose boxes lie in several places, as distributed training saves it.

namespace loadstone::formats {

/// A box of a tensor, and where its values are. Each range has a step of 1.
struct Fragment {
  Box box;
  Layout layout;
  /// If set, `layout` is only the stretch of its source within which the values lie, and this finds
  /// their own layout. It reads, so it is called only once they are wanted, on any thread.
  std::function<Layout()> locate{};
};

/// A box of the tensor. Either it is cut along `axis` into `slabs`, or one fragment has all of it.
struct Cell {
  std::size_t axis = 0;
  std::vector<Cell> slabs{};
  std::size_t fragment = 0;
  Box within_fragment{};
};

/// How some boxes make up a tensor.
struct Arrangement {
  Cell whole{};
  /// For each box, the first that is the same box. If that is another, this one is its replica.
  std::vector<std::size_t> originals{};
};

/// Throws, saying where, unless the boxes cover a shape that has values exactly once, replicas
/// aside. None of them is empty. `holder_of` names the file or the rank that has a box.
Arrangement arrange(const Shape& shape, std::span<const Box> boxes,
                    const std::function<std::string(std::size_t)>& holder_of, Budget& budget);

struct Partition {
  /// What the fragments are boxes of: the tensor's shape, or one axis with all its values.
  Shape shape;
  std::vector<Fragment> fragments;  ///< None if the tensor has no values, or an unknown dtype.
  Arrangement arrangement{};
};

/// `[0:4, 8:16]`
std::string box_text(const Box& box);

}  // namespace loadstone::formats
