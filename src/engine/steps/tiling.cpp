#include "engine/steps/tiling.h"

#include <algorithm>
#include <numeric>

namespace loadstone::engine {
namespace {

AxisOrder last_to_first(std::size_t rank) {
  AxisOrder order(rank);
  std::iota(order.rbegin(), order.rend(), 0);
  return order;
}

}  // namespace

Tiling::Tiling(Shape shape, std::int64_t most_values, std::int64_t block)
    : shape_(std::move(shape)), tile_(shape_.size(), 1), order_(last_to_first(shape_.size())) {
  grow(order_, std::max(most_values, block), block);
}

Tiling Tiling::as_stored(Shape shape, std::int64_t most_values, std::int64_t block,
                         const AxisOrder& storage) {
  Tiling tiling(std::move(shape), block, block);
  tiling.order_ = storage;
  tiling.grow(storage, most_values, block);
  return tiling;
}

// Short runs cost little when writing to memory, and much when reading a file.
Tiling::Tiling(Shape shape, std::int64_t most_values, std::int64_t block, const AxisOrder& storage)
    : Tiling(std::move(shape), std::min<std::int64_t>(most_values, 128), block) {
  if (!is_row_major(storage, shape_)) grow(storage, most_values, block);
  grow(order_, most_values, block);
}

void Tiling::grow(const AxisOrder& order, std::int64_t most_values, std::int64_t block) {
  for (const std::size_t axis : order) {
    const std::int64_t unit = axis + 1 == shape_.size() ? block : 1;
    const std::int64_t room = most_values / (element_count(tile_) / tile_[axis]) / unit * unit;
    tile_[axis] = std::max(tile_[axis], std::min(room, shape_[axis]));
    if (tile_[axis] < shape_[axis]) return;
  }
}

std::int64_t Tiling::count() const {
  std::int64_t tiles = 1;
  for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
    tiles *= static_cast<std::int64_t>(divide_up(shape_[axis], tile_[axis]));
  }
  return tiles;
}

Box Tiling::tile(std::int64_t index) const {
  Box box(shape_.size());
  for (const std::size_t axis : order_) {
    const auto across = static_cast<std::int64_t>(divide_up(shape_[axis], tile_[axis]));
    const std::int64_t start = index % across * tile_[axis];
    box[axis] = {start, std::min(tile_[axis], shape_[axis] - start)};
    index /= across;
  }
  return box;
}

bool is_row_major(const AxisOrder& storage, const Shape& shape) {
  std::size_t previous = shape.size();
  for (const std::size_t axis : storage) {
    if (shape[axis] == 1) continue;
    if (axis > previous) return false;
    previous = axis;
  }
  return true;
}

}  // namespace loadstone::engine
