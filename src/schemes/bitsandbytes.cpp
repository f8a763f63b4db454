// The weights of bitsandbytes, which is what QLoRA trains on.
//
// At 4 bits, a value is `quant_map[code] * absmax`. The codes are those of the flattened weight,
// with the high nibble first, under any dtype. The tensor `quant_state` holds JSON with the true
// shape and the size of a block. With double quantisation `absmax` has codes too, and stands for
// `nested_quant_map[code] * nested_absmax + nested_offset`.
//
// At 8 bits, a value is `code * SCB / 127`, with an `SCB` for each row.

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "core/messages.h"
#include "engine/steps/steps.h"
#include "engine/steps/tiling.h"
#include "loadstone/text.h"
#include "schemes/block_scales.h"
#include "schemes/packed_codes.h"
#include "schemes/plain_codes.h"
#include "schemes/weight_cut.h"

namespace loadstone::schemes {
namespace {

using namespace engine;
using formats::Settings;

constexpr std::string_view kBnbPrefix = "bitsandbytes-";
constexpr std::string_view kBnbInt8 = "bitsandbytes-int8";
constexpr std::int64_t kLargestLength = std::int64_t{1} << 40;
constexpr std::int64_t kByteCodes = 256;

// The layout.

Settings quant_state(const ScaledWeight& weight) {
  const StepPtr state = weight.part(PartRole::Descriptor);
  if (!state) {
    fail(ErrorCode::Unsupported,
         "it is bitsandbytes of 4 bits, and has no quant_state to tell its shape");
  }
  return Settings::parse(weight.descriptor(), "its bitsandbytes quant_state");
}

std::int64_t required_length(const Settings& place) {
  const std::optional<std::int64_t> length = place.integer(1, kLargestLength);
  if (!length) place.refuse("and decoding needs it");
  return *length;
}

/// Throws unless the part is there, as a list of this dtype and length.
void require_list(const ScaledWeight& weight, PartRole role, std::string_view name, DType dtype,
                  std::int64_t length) {
  const StepPtr part = weight.part(role);
  if (!part) fail(ErrorCode::Malformed, "it is bitsandbytes of 4 bits, and has no {}", name);
  if (part->dtype() != dtype || part->shape() != Shape{length})
    weight.refuse_part(fmt::format("values in {}", name), *part);
}

Scaling four_bit_layout(const ScaledWeight& weight) {
  using enum PartRole;
  const Settings state = quant_state(weight);
  weight.require_only({Scales, Codebook, Descriptor, ScalesOfScales, CodebookOfScales});
  const std::string type = state["quant_type"].text().value_or("");
  if (type != "nf4" && type != "fp4")
    state["quant_type"].refuse("and only nf4 and fp4 are decoded", ErrorCode::Unsupported);
  Scaling layout{.mode = std::string(kBnbPrefix) + type, .bits = 4};
  std::int64_t values = 1;
  for (const Settings& length : state["shape"].items()) {
    layout.shape.push_back(required_length(length));
    if (layout.shape.back() > kLargestLength / values) state["shape"].refuse("which is too large");
    values *= layout.shape.back();
  }
  const std::int64_t word_bytes = weight.type().block_bytes;
  // The library takes a single row of codes for those of a transposed weight.
  const bool is_transposed =
      weight.shape().size() == 2 && weight.shape()[0] == 1 && weight.shape()[1] > 1;
  if (layout.shape.empty() || is_transposed || weight.type().block_elements != 1 ||
      word_bytes > 4 || element_count(weight.shape()) * word_bytes != (values + 1) / 2) {
    state["shape"].refuse(
        fmt::format("and the weight is {} {}", weight.type().name, to_string(weight.shape())));
  }
  layout.block.assign(layout.shape.size(), 1);
  layout.block.back() = required_length(state["blocksize"]);
  const std::int64_t blocks = (values + layout.block.back() - 1) / layout.block.back();
  const bool is_nested = state["nested_blocksize"].is_set() || weight.part(ScalesOfScales);
  require_list(weight, Codebook, "quant_map", DType::F32, 16);
  require_list(weight, Scales, "absmax", is_nested ? DType::U8 : DType::F32, blocks);
  if (!is_nested) return layout;
  const std::int64_t nested = required_length(state["nested_blocksize"]);
  require_list(weight, CodebookOfScales, "nested_quant_map", DType::F32, kByteCodes);
  require_list(weight, ScalesOfScales, "nested_absmax", DType::F32, (blocks + nested - 1) / nested);
  if (!state["nested_offset"].number()) state["nested_offset"].refuse("and decoding needs it");
  return layout;
}

Scaling eight_bit_layout(const ScaledWeight& weight) {
  const Step& scales = *weight.part(PartRole::Scales);
  if (weight.dtype() != DType::I8 || weight.shape().size() != 2 ||
      scales.type().kind != DTypeKind::Float || scales.shape() != Shape{weight.shape()[0]}) {
    weight.refuse_part("scales", scales);
  }
  if (weight.part(PartRole::Descriptor) &&
      weight.descriptor().find_first_not_of('\0') != std::string::npos) {
    fail(ErrorCode::Unsupported,
         "it is bitsandbytes whose weight_format is not 0, so it is laid out for one GPU kernel");
  }
  return {
      std::string(kBnbInt8), 8, weight.shape(), {1, std::max<std::int64_t>(weight.shape()[1], 1)}};
}

Scaling bitsandbytes_layout(const ScaledWeight& weight, std::int64_t /*group_size*/) {
  const bool has_four_bits = weight.part(PartRole::Codebook) || weight.dtype() != DType::I8;
  return has_four_bits ? four_bit_layout(weight) : eight_bit_layout(weight);
}

// Decoding and cutting.

/// Its inputs are U8 codes and the 256 values that they stand for.
class LookedUpBytes final : public DerivedStep {
 public:
  LookedUpBytes(const StepPtr& codes, const StepPtr& codebook)
      : DerivedStep(DType::F32, codes->shape(), {codes, codebook}) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    Scratch for_codebook(worker);
    Scratch for_codes(worker);
    const std::byte* codebook = fetch(input(1), {{0, kByteCodes}}, worker, for_codebook);
    for (const std::byte code : std::span(fetch(input(), box, worker, for_codes), volume(box)))
      out = std::copy_n(codebook + std::to_integer<std::size_t>(code) * sizeof(float),
                        sizeof(float), out);
  }
};

/// The F32 scales of a weight of 4 bits, as a list.
StepPtr absmax_of(const ScaledWeight& weight) {
  StepPtr stored = weight.part(PartRole::Scales);
  const StepPtr nested = weight.part(PartRole::ScalesOfScales);
  if (!nested) return stored;
  const Settings state = quant_state(weight);
  const StepPtr centred =
      scaled_step(std::make_shared<LookedUpBytes>(stored, weight.part(PartRole::CodebookOfScales)),
                  {nested, {required_length(state["nested_blocksize"])}});
  const auto offset = static_cast<float>(state["nested_offset"].number().value_or(0));
  return scaled_step(centred, {constant_step(1), stored->shape(), constant_step(-offset)});
}

/// Whether each row holds whole blocks and whole elements of the stored dtype.
bool has_own_blocks_in_rows(const ScaledWeight& weight, const Scaling& layout) {
  return layout.shape.back() % layout.block.back() == 0 &&
         layout.block.back() % (std::int64_t{2} * weight.type().block_bytes) == 0;
}

StepPtr in_rows(const StepPtr& list, Shape shape) {
  shape.back() = 1;
  shape.back() = element_count(list->shape()) / element_count(shape);
  return reshape_step(list, shape);
}

StepPtr flattened(const StepPtr& step) {
  return reshape_step(step, {element_count(step->shape())});
}

StepPtr decode_bitsandbytes(const StepPtr& weight, const Scaling& layout) {
  if (layout.mode == kBnbInt8) {
    return scaled_per_matrix_step(decode_plain(weight, layout), constant_step(1.0F / 127),
                                  Scale::Multiplies);
  }
  if (element_count(layout.shape) == 0) return zeros_step(DType::F32, layout.shape);
  const ScaledWeight& parts = *ScaledWeight::of(weight);
  const bool by_rows = has_own_blocks_in_rows(parts, layout);
  const StepPtr numbers =
      codebook_codes_step(by_rows ? in_rows(weight, layout.shape) : flattened(weight),
                          by_rows ? layout.shape.back() : element_count(layout.shape),
                          parts.part(PartRole::Codebook), kernels::codes::FirstNibble::High);
  const Shape block = by_rows ? layout.block : Shape{layout.block.back()};
  return reshape_step(scaled_step(numbers, {absmax_of(parts), block}), layout.shape);
}

std::int64_t bitsandbytes_cut_unit(const ScaledWeight& weight, const Scaling& layout,
                                   std::size_t axis) {
  if (layout.mode == kBnbInt8) return 1;
  // Blocks that run on from one row into the next leave no place for a cut.
  return has_own_blocks_in_rows(weight, layout) ? layout.block[axis] : layout.shape[axis];
}

StepPtr quant_state_of_portion(const ScaledWeight& weight, const Shape& shape) {
  formats::Json state = formats::Json::parse(quant_state(weight).json());
  for (const char* key : {"nested_blocksize", "nested_dtype", "nested_offset"}) state.erase(key);
  state["shape"] = shape;
  return bytes_step(state.dump());
}

/// The blocks of double quantisation span many rows, so a portion gets its scales in F32.
StepPtr cut_bitsandbytes(const StepPtr& weight, const Scaling& layout, std::size_t axis,
                         const Portion& portion) {
  if (layout.mode == kBnbInt8) return cut_plain(weight, layout, axis, portion);
  const ScaledWeight& parts = *ScaledWeight::of(weight);
  WeightCut cut(weight, layout, axis, portion);
  if (cut.shape() == layout.shape) return weight;
  const auto portion_of = [&](const StepPtr& list, std::int64_t values_in_element) {
    if (portion.empty()) return zeros_step(list->dtype(), {0});
    const bool is_packed = axis + 1 == layout.shape.size();
    return flattened(
        cut.portion_of(in_rows(list, layout.shape), {axis, 1, is_packed ? values_in_element : 1}));
  };
  cut.replace(PartRole::Scales, portion_of(absmax_of(parts), layout.block.back()));
  cut.replace(PartRole::Descriptor, quant_state_of_portion(parts, cut.shape()));
  cut.remove(PartRole::ScalesOfScales);
  cut.remove(PartRole::CodebookOfScales);
  const StepPtr codes = portion_of(weight, std::int64_t{2} * weight->type().block_bytes);
  return std::move(cut).with_codes(reshape_step(codes, {codes->shape().front(), 1}));
}

}  // namespace

Scheme bitsandbytes_scheme() {
  using enum PartRole;
  return {.name = "bitsandbytes",
          .namings = {{.weight = "weight",
                       .holds_codes = is_integer,
                       .telltales = {{"SCB", Scales}},
                       .others = {{"weight_format", Descriptor}}},
                      {.weight = "",
                       .holds_codes = [](const DTypeInfo& /*type*/) { return true; },
                       .telltales = {{".absmax", Scales}},
                       .others = {{".quant_map", Codebook},
                                  {".nested_absmax", ScalesOfScales},
                                  {".nested_quant_map", CodebookOfScales},
                                  {".quant_state.bitsandbytes__nf4", Descriptor},
                                  {".quant_state.bitsandbytes__fp4", Descriptor}}}},
          .layout = bitsandbytes_layout,
          .decode = decode_bitsandbytes,
          .modes = {"bitsandbytes-nf4", "bitsandbytes-fp4", kBnbInt8},
          .transposes_conv1d = true,
          .cut_unit = bitsandbytes_cut_unit,
          .cut = cut_bitsandbytes,
          .methods = {"bitsandbytes"},
          .plain_modules_key = "llm_int8_skip_modules"};
}

}  // namespace loadstone::schemes
