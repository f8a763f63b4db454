#pragma once

#include <cstddef>
#include <cstdint>

#include "schemes/scaled_weight.h"

namespace loadstone::schemes {

/// Whether one scale covers the whole axis, and so any portion of it.
inline bool has_one_scale(const Scaling& layout, std::size_t axis) {
  return layout.block[axis] >= layout.shape[axis];
}
/// How many values along the axis must stay together for their scale's sake.
inline std::int64_t scale_unit(const Scaling& layout, std::size_t axis) {
  return has_one_scale(layout, axis) ? 1 : layout.block[axis];
}

/// As `Scheme::cut_unit`, for a scheme whose blocks have one size.
inline std::int64_t whole_blocks(const ScaledWeight& /*weight*/, const Scaling& layout,
                                 std::size_t axis) {
  return layout.block[axis];
}

/// Where a stored tensor has the axis that is cut, and how: `elements` of its own stand for so many
/// `values`.
struct StoredAxis {
  std::size_t axis = 0;
  std::int64_t elements = 1;
  std::int64_t values = 1;
};

/// Makes the result of `Scheme::cut`. It cuts global scales, input factors and the scales of
/// activations by itself. Any other part stays whole unless the scheme says otherwise. Each
/// function passes over a part that the weight does not have.
class WeightCut {
 public:
  /// The arguments outlive it.
  WeightCut(const StepPtr& weight, const Scaling& layout, std::size_t axis,
            const engine::Portion& portion);

  /// The shape of the values that are left.
  const Shape& shape() const noexcept { return layout_.shape; }
  StepPtr portion_of(const StepPtr& stored, StoredAxis along) const;

  void cut(PartRole role, StoredAxis along);
  /// For a part that has an element for each block along this axis of its own.
  void cut_blocks(PartRole role, std::size_t axis);
  void replace(PartRole role, const StepPtr& step);
  void remove(PartRole role);

  /// The `ScaledWeight` of these codes.
  StepPtr with_codes(const StepPtr& codes) &&;
  StepPtr with_codes(StoredAxis along) &&;

 private:
  const StepPtr& weight_;
  const Scaling& whole_;
  std::size_t axis_;
  const engine::Portion& portion_;
  Scaling layout_;
  ScaledWeight::Parts parts_;
};

}  // namespace loadstone::schemes
