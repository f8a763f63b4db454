#pragma once

#include <cstdint>

#include "core/box.h"
#include "engine/steps/step.h"

namespace loadstone::engine {

/// Cuts a shape that has values into tiles of at most `most_values`, or of one block if that is
/// more. Tiles hold whole blocks of the last axis.
class Tiling {
 public:
  /// Each tile is one stretch of the row-major values, and they come in order.
  Tiling(Shape shape, std::int64_t most_values, std::int64_t block);
  /// Each tile is long both along the last axes and along those that `storage` names first, so
  /// that neither reading nor writing goes value by value.
  Tiling(Shape shape, std::int64_t most_values, std::int64_t block, const AxisOrder& storage);
  /// Each tile is one stretch of the stored values, and they come in that order.
  static Tiling as_stored(Shape shape, std::int64_t most_values, std::int64_t block,
                          const AxisOrder& storage);

  std::int64_t count() const;
  Box tile(std::int64_t index) const;

 private:
  /// Lengthens the tile along `order` while it has at most `most_values`.
  void grow(const AxisOrder& order, std::int64_t most_values, std::int64_t block);

  Shape shape_;
  Shape tile_;
  AxisOrder order_;  // From the axis along which consecutive tiles lie.
};

/// Calls `work(piece, out)` on consecutive row-major pieces of the box.
template <class Work>
void in_pieces(const Step& step, const Box& box, std::byte* out, std::int64_t most_values,
               std::int64_t block, Work work) {
  if (volume(box) <= most_values) return work(box, out);
  const Tiling tiling(shape_of(box), most_values, block);
  for (std::int64_t i = 0, count = tiling.count(); i < count; ++i) {
    const Box piece = subbox(box, tiling.tile(i));
    work(piece, out);
    out += step.bytes(piece);
  }
}

/// Whether values are stored in the order in which they are delivered.
bool is_row_major(const AxisOrder& storage, const Shape& shape);

/// An F32 step's values, in `scratch`, where they may be changed.
inline float* produce_floats(const Step& step, const Box& box, Worker& worker, Scratch& scratch) {
  std::byte* bytes = scratch.take(step.bytes(box));
  step.produce(box, bytes, worker);
  return reinterpret_cast<float*>(bytes);
}

}  // namespace loadstone::engine
