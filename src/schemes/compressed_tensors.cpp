// The weights of compressed-tensors, which llm-compressor writes. Its FP8 and MXFP8 are in fp8.cpp.
//
//   weight        I8   `(code - zero point) * scale`
//   weight_packed I32  The same, as a stream of codes of 1 to 8 bits in each row, each code made
//                      unsigned by adding half its range. `weight_shape` has the true shape. Zero
//                      points are packed alike, but down the columns.
//   weight_packed U8   NVFP4, whose global scale divides the others, or MXFP4

#include "schemes/compressed_tensors.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "core/messages.h"
#include "engine/steps/steps.h"
#include "loadstone/text.h"
#include "schemes/config_groups.h"
#include "schemes/fp4_codes.h"
#include "schemes/packed_codes.h"
#include "schemes/plain_codes.h"
#include "schemes/weight_cut.h"

namespace loadstone::schemes {
namespace {

// The layout.

/// The shape in `weight_shape`, which has the packed weight's own axes but for the last.
Shape declared_shape(const ScaledWeight& weight) {
  const StepPtr part = weight.part(PartRole::Descriptor);
  if (!part) fail(ErrorCode::Malformed, "it is compressed-tensors, and has no weight_shape");
  const Shape& words = weight.shape();
  if (words.size() < 2 || part->shape() != Shape{std::ssize(words)} ||
      (part->dtype() != DType::I64 && part->dtype() != DType::I32)) {
    weight.refuse_part("lengths in weight_shape", *part);
  }
  const std::string bytes = weight.descriptor();
  const std::size_t size = part->type().block_bytes;
  Shape shape(words.size());
  for (std::size_t axis = 0; axis < shape.size(); ++axis)
    std::memcpy(&shape[axis], &bytes[axis * size], size);
  if (!std::equal(words.begin(), words.end() - 1, shape.begin()) || element_count(words) == 0 ||
      shape.back() <= 0) {
    fail(ErrorCode::Malformed, "it is compressed-tensors of {}, and its weight_shape is {}",
         to_string(words), to_string(shape));
  }
  return shape;
}

/// Codes of several widths fill as many words if a row is short, and then the config decides.
int packed_bits(const ScaledWeight& weight, const Shape& shape) {
  std::vector<int> fitting;
  for (int bits = 1; bits <= 8; ++bits) {
    if (words_for_codes(shape.back(), bits) == weight.shape().back()) fitting.push_back(bits);
  }
  if (fitting.size() > 1)
    std::erase_if(fitting, [&](int bits) { return !declares_bits(weight, bits); });
  if (fitting.size() == 1) return fitting.front();
  fail(ErrorCode::Malformed,
       "it is compressed-tensors, and its rows of {} words do not tell how many bits each of {} "
       "values has",
       weight.shape().back(), shape.back());
}

bool has_packed_zeros(const ScaledWeight& weight) {
  const StepPtr zeros = weight.part(PartRole::ZeroPoints);
  return zeros && zeros->dtype() == DType::I32 && weight.dtype() == DType::I32;
}

void check_packed_parts(const ScaledWeight& weight, const Scaling& layout) {
  const Shape& scales = weight.part(PartRole::Scales)->shape();
  if (const StepPtr zeros = weight.part(PartRole::ZeroPoints)) {
    Shape wanted = scales;
    const bool is_packed = has_packed_zeros(weight) && scales.size() == layout.shape.size();
    if (is_packed) wanted.end()[-2] = words_for_codes(wanted.end()[-2], layout.bits);
    if (zeros->shape() != wanted || (!is_packed && zeros->dtype() != DType::I8))
      weight.refuse_part("zero points", *zeros);
  }
  const StepPtr indices = weight.part(PartRole::GroupIndices);
  if (indices && (!is_integer(indices->type()) || layout.shape.size() != 2 ||
                  indices->shape() != Shape{layout.shape[1]} || scales.size() != 2 ||
                  scales[0] != layout.shape[0])) {
    weight.refuse_part("group indices", *indices);
  }
}

Scaling packed_integers_layout(const ScaledWeight& weight) {
  using enum PartRole;
  weight.require_only({Scales, ZeroPoints, GroupIndices, Descriptor});
  Scaling layout{.mode = std::string(kPackedIntegers), .shape = declared_shape(weight)};
  layout.bits = packed_bits(weight, layout.shape);
  const engine::Step& scales = *weight.part(Scales);
  if (scales.type().kind != DTypeKind::Float) weight.refuse_part("scales", scales);
  if (weight.part(GroupIndices) && scales.shape().size() == 2 && scales.shape()[1] != 0) {
    layout.block = {1, (layout.shape.back() + scales.shape()[1] - 1) / scales.shape()[1]};
  } else {
    layout.block = block_of_scales(weight, layout.shape, declared_blocks(weight));
  }
  check_packed_parts(weight, layout);
  return layout;
}

Scaling compressed_layout(const ScaledWeight& weight, std::int64_t /*group_size*/) {
  Scaling layout;
  if (weight.dtype() == DType::I32) {
    layout = packed_integers_layout(weight);
  } else if (weight.dtype() == DType::U8) {
    layout = fp4_layout(weight, kPackedNvfp4, kPackedMxfp4);
  } else if (weight.dtype() == DType::I8 && !weight.parts().name.ends_with("_packed")) {
    weight.require_only({PartRole::Scales, PartRole::ZeroPoints});
    layout = plain_layout(weight, declared_blocks(weight));
  } else {
    fail(ErrorCode::Unsupported, "it is compressed-tensors packed into {}, which is not decoded",
         weight.type().name);
  }
  require_described(weight, layout, weight.dtype() == DType::U8);
  return layout;
}

// Decoding and cutting.

StepPtr decode_compressed(const StepPtr& weight, const Scaling& layout) {
  if (layout.mode == kInt8Mode) return decode_plain(weight, layout);
  if (layout.mode != kPackedIntegers) return decode_fp4(weight, layout, Scale::Divides);
  const ScaledWeight& parts = *ScaledWeight::of(weight);
  const int offset = 1 << (layout.bits - 1);
  const StepPtr scales = parts.part(PartRole::Scales);
  StepPtr zeros = parts.part(PartRole::ZeroPoints);
  if (has_packed_zeros(parts)) {
    const std::size_t rows = layout.shape.size() - 2;
    zeros = engine::transpose_step(integer_codes_step(engine::transpose_step(zeros, rows, rows + 1),
                                                      layout.bits, scales->shape()[rows], offset),
                                   rows, rows + 1);
  }
  const StepPtr codes = integer_codes_step(weight, layout.bits, layout.shape.back(), offset);
  const StepPtr indices = parts.part(PartRole::GroupIndices);
  return indices ? scaled_by_index_step(codes, scales, zeros, indices)
                 : scaled_step(codes, {scales, layout.block, zeros});
}

std::int64_t compressed_cut_unit(const ScaledWeight& weight, const Scaling& layout,
                                 std::size_t axis) {
  if (layout.mode == kInt8Mode) return scale_unit(layout, axis);
  if (layout.mode != kPackedIntegers) return layout.block[axis];
  const std::int64_t in_words = codes_in_whole_words(layout.bits);
  if (axis + 1 == layout.shape.size())
    return std::lcm(in_words, weight.part(PartRole::GroupIndices) ? 1 : scale_unit(layout, axis));
  const bool cuts_zeros = axis + 2 == layout.shape.size() && has_packed_zeros(weight);
  return scale_unit(layout, axis) * (cuts_zeros ? in_words : 1);
}

StepPtr cut_compressed(const StepPtr& weight, const Scaling& layout, std::size_t axis,
                       const engine::Portion& portion) {
  if (layout.mode == kInt8Mode) return cut_plain(weight, layout, axis, portion);
  if (layout.mode != kPackedIntegers) return cut_fp4(weight, layout, axis, portion);
  const ScaledWeight& parts = *ScaledWeight::of(weight);
  const bool is_packed = axis + 1 == layout.shape.size();
  WeightCut cut(weight, layout, axis, portion);
  cut.replace(PartRole::Descriptor, weight_shape_step(cut.shape()));
  if (is_packed && parts.part(PartRole::GroupIndices)) {
    cut.cut(PartRole::GroupIndices, {0});  // Its inputs may belong to any group, so all stay.
  } else {
    cut.cut_blocks(PartRole::Scales, axis);
    if (axis + 2 == layout.shape.size() && has_packed_zeros(parts) &&
        !has_one_scale(layout, axis)) {
      cut.cut(PartRole::ZeroPoints, {axis, layout.bits, kWordBits * layout.block[axis]});
    } else {
      cut.cut_blocks(PartRole::ZeroPoints, axis);
    }
  }
  return std::move(cut).with_codes(is_packed ? StoredAxis{axis, layout.bits, kWordBits}
                                             : StoredAxis{axis});
}

}  // namespace

StepPtr weight_shape_step(const Shape& shape) {
  return bytes_step({reinterpret_cast<const char*>(shape.data()), std::span(shape).size_bytes()},
                    DType::I64);
}

Scheme compressed_tensors_scheme() {
  Naming packed = declared_naming(is_narrow);
  packed.weight = "weight_packed";
  packed.decoded = "weight";
  packed.needs_declaration = false;
  return {.name = kCompressedTensors,
          .namings = {packed, declared_naming(is_int8)},
          .layout = compressed_layout,
          .decode = decode_compressed,
          .modes = {kPackedIntegers, kPackedNvfp4, kPackedMxfp4, kInt8Mode},
          .cut_unit = compressed_cut_unit,
          .cut = cut_compressed,
          .types = compressed_tensors_types(),
          .group_sizes = {32, 64, 128},
          .make_encoder = make_compressed_tensors_encoder,
          .methods = {"compressed-tensors", "compressed_tensors", "sparseml"},
          .plain_modules_key = "ignore"};
}

}  // namespace loadstone::schemes
