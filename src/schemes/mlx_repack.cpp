#include "schemes/mlx_repack.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "engine/steps/steps.h"
#include "engine/steps/tiling.h"
#include "schemes/block_scales.h"
#include "schemes/mlx.h"
#include "schemes/repacked.h"

namespace loadstone::schemes {
namespace {

/// A block begins with its scale, may have a minimum next, and ends with its codes.
struct BlockFormat {
  DType dtype;
  int bits;
  DType scale;
  bool has_minimum = false;
  float lowest_code = 0;  ///< If there is no minimum: how many scales code 0 stands for.
};

constexpr std::array<BlockFormat, 4> kBlockFormats{{{DType::Q4_0, 4, DType::F16, false, -8},
                                                    {DType::Q4_1, 4, DType::F16, true},
                                                    {DType::Q8_0, 8, DType::F16, false, -128},
                                                    {DType::MXFP4, 4, DType::U8}}};

Shape per_block_shape(Shape shape, std::int64_t per_block) {
  shape.back() = shape.back() / kRepackedGroup * per_block;
  return shape;
}

/// One number from each block. It takes boxes whose last axis has a step of 1.
class FieldOfBlocks final : public engine::DerivedStep {
 public:
  FieldOfBlocks(const StepPtr& blocks, DType dtype, std::size_t offset)
      : DerivedStep(dtype, per_block_shape(blocks->shape(), 1), blocks), offset_(offset) {}

  void produce(const Box& box, std::byte* out, engine::Worker& worker) const override {
    engine::Scratch scratch(worker);
    const std::byte* blocks =
        fetch(input(), with_last_axis_scaled(box, kRepackedGroup, 1), worker, scratch);
    const std::int64_t size = type().block_bytes;
    const kernels::CopyAxis along{volume(box), input().type().block_bytes, size};
    kernels::copy_strided(blocks + offset_, out, {&along, 1}, size);
  }

  std::optional<engine::Extent> extent(const Box& box) const override {
    return changed(input().extent(with_last_axis_scaled(box, kRepackedGroup, 1)));
  }

  std::size_t widest_value() const override { return input().widest_value() * kRepackedGroup; }

 private:
  std::size_t offset_;
};

/// The codes as MLX's words, of which a block has as many as a code has bits. It takes boxes of
/// whole blocks only.
class WordsOfBlocks final : public Repacked {
 public:
  WordsOfBlocks(const StepPtr& blocks, int bits)
      : Repacked(DType::U32, per_block_shape(blocks->shape(), bits), blocks), bits_(bits) {}

  void produce(const Box& box, std::byte* out, engine::Worker& worker) const override {
    engine::Scratch scratch(worker);
    const std::byte* block = fetch(input(), values_for(box), worker, scratch);
    const std::size_t block_bytes = input().type().block_bytes;
    const std::size_t code_bytes = bits_ * sizeof(std::uint32_t);
    for (const std::byte* end = out + bytes(box); out != end; out += code_bytes) {
      block += block_bytes;
      bits_ == 4 ? pair_neighbours(block - code_bytes, out)
                 : make_unsigned(block - code_bytes, out);
    }
  }

  std::optional<engine::Extent> extent(const Box& box) const override {
    return changed(input().extent(values_for(box)));
  }

  std::size_t widest_value() const override {
    return input().widest_value() * kRepackedGroup / bits_;
  }

  std::string_view former_type() const override { return input().type().name; }

 private:
  Box values_for(const Box& box) const { return with_last_axis_scaled(box, kRepackedGroup, bits_); }

  /// ggml has value `i` in the low half of byte `i`, and value `i + 16` in the high half. MLX has
  /// neighbouring values in one byte.
  static void pair_neighbours(const std::byte* codes, std::byte* out) {
    std::array<std::uint16_t, 8> pairs{};
    std::array<std::uint8_t, 16> paired{};
    std::memcpy(pairs.data(), codes, sizeof pairs);
    for (std::size_t i = 0; i < pairs.size(); ++i) {
      const unsigned pair = pairs[i];
      paired[i] = static_cast<std::uint8_t>((pair & 0x0FU) | (pair >> 4U & 0xF0U));
      paired[i + 8] = static_cast<std::uint8_t>((pair >> 4U & 0x0FU) | (pair >> 8U & 0xF0U));
    }
    std::memcpy(out, paired.data(), sizeof paired);
  }

  static void make_unsigned(const std::byte* codes, std::byte* out) {
    std::array<std::uint64_t, 4> words{};
    std::memcpy(words.data(), codes, sizeof words);
    for (std::uint64_t& word : words) word ^= 0x8080808080808080U;
    std::memcpy(out, words.data(), sizeof words);
  }

  int bits_;
};

}  // namespace

int affine_bits_of(DType dtype) {
  const auto format = std::ranges::find(kBlockFormats, dtype, &BlockFormat::dtype);
  return format == kBlockFormats.end() || dtype == DType::MXFP4 ? 0 : format->bits;
}

StepPtr mlx_weight_of_blocks(const StepPtr& blocks, std::string name) {
  const BlockFormat& format =
      *std::ranges::find(kBlockFormats, blocks->dtype(), &BlockFormat::dtype);
  const bool is_affine = format.dtype != DType::MXFP4;
  Scaling layout{is_affine ? "affine" : "mxfp4", format.bits, blocks->shape(),
                 Shape(blocks->shape().size(), 1)};
  layout.block.back() = kRepackedGroup;
  const auto field = [&](std::size_t offset) {
    // Two at a time, since a block of one element would let strided boxes through.
    return engine::from_whole_blocks_step(
        std::make_shared<FieldOfBlocks>(blocks, format.scale, offset), 2);
  };
  ScaledWeight::Parts parts{.scheme = find_scheme(kMlx), .name = std::move(name), .layout = layout};
  const StepPtr scales = field(0);
  parts.add(PartRole::Scales, scales);
  if (format.has_minimum) {
    parts.add(PartRole::Biases, field(scales->type().block_bytes));
  } else if (is_affine) {
    parts.add(
        PartRole::Biases,
        engine::cast_step(engine::weighted_sum_step({scales}, {format.lowest_code}), format.scale));
  }
  return std::make_shared<ScaledWeight>(
      engine::from_whole_blocks_step(std::make_shared<WordsOfBlocks>(blocks, format.bits),
                                     format.bits),
      std::move(parts));
}

}  // namespace loadstone::schemes
