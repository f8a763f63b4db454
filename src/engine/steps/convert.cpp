// Steps that change each value's bytes.

#include <algorithm>

#include "core/messages.h"
#include "engine/steps/steps.h"
#include "engine/steps/tiling.h"
#include "kernels/cast.h"

namespace loadstone::engine {
namespace {

/// Takes boxes of whole blocks only, if its input is packed.
class Cast final : public DerivedStep {
 public:
  Cast(const StepPtr& input, DType dtype, kernels::CastKernel kernel)
      : DerivedStep(dtype, input->shape(), input), kernel_(kernel) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    const DTypeInfo& from = input().type();
    Scratch scratch(worker);
    const std::size_t most_values = kCacheTileBytes / from.block_bytes * from.block_elements;
    in_pieces(*this, box, out, static_cast<std::int64_t>(most_values), from.block_elements,
              [&](const Box& piece, std::byte* to) {
                if (kernel_(fetch(input(), piece, worker, scratch), to, volume(piece))) {
                  worker.overflowed = dtype();
                }
              });
  }

  std::optional<Extent> extent(const Box& box) const override {
    return changed(input().extent(box));
  }

 private:
  kernels::CastKernel kernel_;
};

/// Serves any box from a decoder that works on whole blocks of the last axis.
class FromWholeBlocks final : public DerivedStep {
 public:
  FromWholeBlocks(const StepPtr& decoder, std::int64_t block)
      : DerivedStep(decoder->dtype(), decoder->shape(), decoder), block_(block) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    if (volume(widened(box)) == volume(box)) return input().produce(widened(box), out, worker);
    Scratch scratch(worker);
    const auto in_cache = static_cast<std::int64_t>(kCacheTileBytes / type().block_bytes);
    const std::int64_t widening = widened(box).back().count / box.back().count + 1;
    const std::int64_t packed = type().block_elements;
    const std::int64_t most = (in_cache / widening + 1) * packed;
    in_pieces(*this, box, out, most, packed, [&](const Box& piece, std::byte* to) {
      const Box wide = widened(piece);
      Strides strides = row_major_strides(shape_of(wide));
      strides.back() = piece.back().step;
      const std::byte* first = fetch(input(), wide, worker, scratch) +
                               bytes_of(type(), piece.back().start - wide.back().start);
      copy_values(type(), shape_of(piece), first, strides, to, row_major_strides(shape_of(piece)));
    });
  }

  std::optional<Extent> extent(const Box& box) const override {
    return input().extent(widened(box));
  }

 private:
  Box widened(Box box) const {
    const std::int64_t start = box.back().start / block_ * block_;
    const std::int64_t end = (box.back().last() / block_ + 1) * block_;
    box.back() = {start, std::min(end, shape().back()) - start};
    return box;
  }

  std::int64_t block_;
};

class Byteswapped final : public DerivedStep {
 public:
  explicit Byteswapped(const StepPtr& input) : DerivedStep(input->dtype(), input->shape(), input) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    const std::int64_t block = type().block_elements;
    in_pieces(*this, box, out,
              static_cast<std::int64_t>(kCacheTileBytes / type().block_bytes) * block, block,
              [&](const Box& piece, std::byte* to) {
                input().produce(piece, to, worker);
                kernels::swap_bytes({to, bytes(piece)}, dtype());
              });
  }

  std::optional<Extent> extent(const Box& box) const override {
    return changed(input().extent(box));
  }
};

}  // namespace

StepPtr cast_step(const StepPtr& input, DType dtype) {
  if (dtype == input->dtype()) return input;
  const bool is_quantized = input->type().kind == DTypeKind::Quantized;
  const kernels::CastKernel kernel =
      kernels::find_cast(input->dtype(), is_quantized ? DType::F32 : dtype);
  if (is_quantized && dtype != DType::F32) return cast_step(cast_step(input, DType::F32), dtype);
  if (kernel == nullptr) {
    fail(ErrorCode::Unsupported, "there is no conversion from {} to {}", to_string(input->dtype()),
         to_string(dtype));
  }
  const std::int64_t block = input->type().block_elements;
  // By way of F32, so that a value that only shares a block with those wanted cannot fail or warn.
  if (block > 1 && (dtype_info(dtype).kind != DTypeKind::Float || dtype == DType::F8_E8M0)) {
    return cast_step(cast_step(input, DType::F32), dtype);
  }
  return from_whole_blocks_step(std::make_shared<Cast>(input, dtype, kernel), block);
}

StepPtr from_whole_blocks_step(const StepPtr& maker, std::int64_t block) {
  return block == 1 ? maker : std::make_shared<FromWholeBlocks>(maker, block);
}

StepPtr byteswap_step(const StepPtr& input) {
  if (!kernels::can_swap_bytes(input->dtype())) {
    fail(ErrorCode::Unsupported, "the byte order of {} cannot be changed", input->type().name);
  }
  return input->type().alignment == 1 ? input : std::make_shared<Byteswapped>(input);
}

}  // namespace loadstone::engine
