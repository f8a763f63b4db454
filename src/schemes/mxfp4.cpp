// MXFP4 as gpt-oss stores it: for every 32 inputs, 16 bytes of FP4 codes and one exponent.
//
//   w_blocks [experts, outputs, inputs / 32, 16]    w_scales [experts, outputs, inputs / 32]
//
// transformers' unquantised `w` is the transpose, [experts, inputs, outputs]. OpenAI's own files
// have `w.blocks` and `w.scales`, and are not transposed.

#include "schemes/mxfp4.h"

#include <array>
#include <cstring>

#include "core/messages.h"
#include "engine/steps/steps.h"
#include "engine/steps/tiling.h"
#include "loadstone/text.h"
#include "schemes/fp4_codes.h"
#include "schemes/packed_codes.h"
#include "schemes/repacked.h"
#include "schemes/weight_cut.h"

namespace loadstone::schemes {
namespace {

constexpr std::string_view kTransposedCodes = "_blocks";
constexpr std::string_view kMxfp4Mode = "mxfp4-blocks";
constexpr std::string_view kTransposedMode = "mxfp4-blocks-transposed";
constexpr std::int64_t kMxfp4CodeBytes = kMxfp4Group / 2;

Shape with_last_axis_times(Shape shape, std::int64_t times) {
  shape.back() *= times;
  return shape;
}

/// The axis of the stored values that is this one of the decoded values, or the other way round.
std::size_t other_axis(const Scaling& layout, std::size_t axis) {
  const std::size_t rank = layout.shape.size();
  return layout.mode == kTransposedMode && axis + 2 >= rank ? 2 * rank - 3 - axis : axis;
}

Scaling mxfp4_layout(const ScaledWeight& weight, std::int64_t /*group_size*/) {
  const engine::Step& scales = *weight.part(PartRole::Scales);
  Shape wanted = scales.shape();
  wanted.push_back(kMxfp4CodeBytes);
  if (wanted.size() < 2 || weight.shape() != wanted || element_count(wanted) == 0 ||
      weight.dtype() != DType::U8 ||
      (scales.dtype() != DType::U8 && scales.dtype() != DType::F8_E8M0)) {
    fail(ErrorCode::ShapeMismatch,
         "it is {} {} beside scales of {}, and MXFP4 is U8 {} beside bytes", weight.type().name,
         to_string(weight.shape()), scales.type().name, to_string(wanted));
  }
  const std::size_t rank = scales.shape().size();
  const bool is_transposed = rank == 3 && weight.parts().name.ends_with(kTransposedCodes);
  Scaling layout{std::string(is_transposed ? kTransposedMode : kMxfp4Mode), 4,
                 with_last_axis_times(scales.shape(), kMxfp4Group), Shape(rank, 1)};
  const std::size_t inputs = other_axis(layout, rank - 1);
  std::swap(layout.shape.back(), layout.shape[inputs]);
  layout.block[inputs] = kMxfp4Group;
  return layout;
}

/// The codes without their last axis, as rows of bytes. It takes boxes of whole blocks only.
class RowsOfCodes final : public engine::Step {
 public:
  RowsOfCodes(const StepPtr& codes, const Shape& scales)
      : Step(DType::U8, with_last_axis_times(scales, kMxfp4CodeBytes), {codes}) {}

  void produce(const Box& box, std::byte* out, engine::Worker& worker) const override {
    inputs().front()->produce(blocks_for(box), out, worker);
  }
  const std::byte* peek(const Box& box, engine::Worker& worker) const override {
    return inputs().front()->peek(blocks_for(box), worker);
  }
  std::optional<engine::Extent> extent(const Box& box) const override {
    return inputs().front()->extent(blocks_for(box));
  }

 private:
  static Box blocks_for(const Box& box) {
    Box blocks = with_last_axis_scaled(box, 1, kMxfp4CodeBytes);
    blocks.push_back({0, kMxfp4CodeBytes});
    return blocks;
  }
};

StepPtr rows_of_codes(const StepPtr& weight) {
  return std::make_shared<RowsOfCodes>(weight,
                                       ScaledWeight::of(weight)->part(PartRole::Scales)->shape());
}

StepPtr decode_mxfp4(const StepPtr& weight, const Scaling& layout) {
  const std::size_t last = layout.shape.size() - 1;
  const std::size_t inputs = other_axis(layout, last);
  Shape block(last + 1, 1);
  block.back() = kMxfp4Group;
  const StepPtr values = scaled_step(fp4_codes_step(rows_of_codes(weight), layout.shape[inputs]),
                                     {ScaledWeight::of(weight)->part(PartRole::Scales), block});
  return engine::transpose_step(values, inputs, last);
}

StepPtr cut_mxfp4(const StepPtr& weight, const Scaling& layout, std::size_t axis,
                  const engine::Portion& portion) {
  const StoredAxis along{other_axis(layout, axis), 1, layout.block[axis]};
  WeightCut cut(weight, layout, axis, portion);
  cut.cut(PartRole::Scales, along);
  return std::move(cut).with_codes(along);
}

/// gpt-oss has neighbouring values in one byte. ggml has the exponent, and then value `i` in the
/// low half of byte `i` and value `i + 16` in the high half.
class Mxfp4InGgmlBlocks final : public Repacked {
 public:
  Mxfp4InGgmlBlocks(const StepPtr& rows, const StepPtr& scales)
      : Repacked(DType::MXFP4, with_last_axis_times(scales->shape(), kMxfp4Group),
                 std::vector{rows, scales}) {}

  void produce(const Box& box, std::byte* out, engine::Worker& worker) const override {
    const Box blocks = with_last_axis_scaled(box, 1, kMxfp4Group);
    engine::Scratch for_scales(worker);
    engine::Scratch for_codes(worker);
    const std::span scales(for_scales.take(volume(blocks)), volume(blocks));
    input(1).produce(blocks, scales.data(), worker);
    const std::byte* codes = fetch(input(), with_last_axis_scaled(box, 1, 2), worker, for_codes);
    for (const std::byte scale : scales) {
      std::array<std::uint8_t, kMxfp4CodeBytes> stored{};
      std::array<std::uint16_t, kMxfp4CodeBytes / 2> pairs{};
      std::memcpy(stored.data(), codes, sizeof stored);
      for (std::size_t i = 0; i < pairs.size(); ++i) {
        const unsigned early = stored[i];
        const unsigned late = stored[i + pairs.size()];
        pairs[i] = static_cast<std::uint16_t>((early & 0x0FU) | (late & 0x0FU) << 4U |
                                              (early & 0xF0U) << 4U | (late & 0xF0U) << 8U);
      }
      *out++ = scale;
      std::memcpy(out, pairs.data(), sizeof pairs);
      out += kMxfp4CodeBytes;
      codes += kMxfp4CodeBytes;
    }
  }

  std::optional<engine::Extent> extent(const Box& box) const override {
    return changed(input().extent(with_last_axis_scaled(box, 1, 2)));
  }

  std::string_view former_type() const override { return kMxfp4; }
};

}  // namespace

StepPtr mxfp4_in_ggml_blocks(const Catalog& catalog, std::size_t index) {
  scaling_of(catalog, index);
  const StepPtr& weight = catalog.step(index);
  return std::make_shared<Mxfp4InGgmlBlocks>(rows_of_codes(weight),
                                             ScaledWeight::of(weight)->part(PartRole::Scales));
}

// transformers takes the experts of all layers to be quantised, or of none, so there is no
// `plain_modules_key`.
Scheme mxfp4_scheme() {
  const auto naming = [](std::string_view codes, std::string_view scales) {
    return Naming{.weight = codes,
                  .holds_codes = is_integer,
                  .telltales = {{scales, PartRole::Scales}},
                  .decoded = ""};
  };
  return {.name = kMxfp4,
          .namings = {naming(kTransposedCodes, "_scales"), naming(".blocks", ".scales")},
          .layout = mxfp4_layout,
          .decode = decode_mxfp4,
          .modes = {kMxfp4Mode, kTransposedMode},
          .cut_unit = whole_blocks,
          .cut = cut_mxfp4,
          .methods = {"mxfp4"}};
}

}  // namespace loadstone::schemes
