#pragma once

#include <span>

#include "schemes/scaled_weight.h"

// What the schemes share whose codes are FP8 or I8 in the weight's own shape:
// `(code - zero point) * scale`, with a scale for the tensor, for each row or for each block.

namespace loadstone::schemes {

inline constexpr std::string_view kScaledFp8 = "scaled FP8";
inline constexpr std::string_view kFp8Mode = "fp8";
inline constexpr std::string_view kInt8Mode = "int8";

/// The block of values of this shape that each of the weight's scales covers. `declared` are the
/// blocks, each of the last axes, that the model says it has. They decide where shapes leave doubt.
Shape block_of_scales(const ScaledWeight& weight, const Shape& shape,
                      std::span<const Shape> declared);

/// The caller checks which parts the weight has.
Scaling plain_layout(const ScaledWeight& weight, std::span<const Shape> declared = {});

// As the functions of `Scheme`.

StepPtr decode_plain(const StepPtr& weight, const Scaling& layout);
std::int64_t plain_cut_unit(const ScaledWeight& weight, const Scaling& layout, std::size_t axis);
StepPtr cut_plain(const StepPtr& weight, const Scaling& layout, std::size_t axis,
                  const engine::Portion& portion);

}  // namespace loadstone::schemes
