#pragma once

#include <span>
#include <vector>

#include "core/box.h"
#include "formats/budget.h"
#include "loadstone/sharding.h"

// Which values of a DTensor a rank holds.

namespace loadstone::formats::pytorch {

/// For each axis of the whole tensor, the stretches that a local tensor has side by side, in order.
/// None is empty.
using HeldRanges = std::vector<std::vector<Range>>;

/// `cuts` are in the order of the mesh's dimensions. Throws `InvalidArgument` for an impossible
/// one.
HeldRanges held_ranges(const Shape& shape, std::span<const MeshCut> cuts, Budget& budget);

/// The local tensor's.
Shape local_shape(const HeldRanges& held);

/// One stretch of each axis: a box of the whole tensor, and where the local tensor has it.
struct HeldBox {
  Box in_whole;
  Box in_local;
};
std::vector<HeldBox> held_boxes(const HeldRanges& held, Budget& budget);

}  // namespace loadstone::formats::pytorch
