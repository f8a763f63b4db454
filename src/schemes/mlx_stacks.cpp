// Moves MLX's weights into stacks and out of them, with their codes and scales unchanged.

#include <algorithm>

#include "core/strings.h"
#include "engine/steps/steps.h"
#include "engine/steps/tiling.h"
#include "schemes/mlx.h"
#include "schemes/scaled_weight.h"

namespace loadstone::schemes {
namespace {

constexpr std::int64_t kValuesInFp4Block = 32;
constexpr std::int64_t kWordsInFp4Block = 4;

/// The codes of ggml's MXFP4 as U32, or its exponents as U8. ggml has the exponent, and then value
/// `i` in the low half of byte `i` and value `i + 16` in the high half. MLX has neighbouring values
/// in one byte. It takes boxes of whole blocks only, whose last axis has a step of 1.
class PartOfMxfp4 final : public engine::DerivedStep {
 public:
  PartOfMxfp4(const StepPtr& blocks, DType dtype, std::int64_t per_block)
      : DerivedStep(dtype, part_shape(blocks->shape(), per_block), blocks), per_block_(per_block) {}

  void produce(const Box& box, std::byte* out, engine::Worker& worker) const override {
    constexpr std::byte kLow{0x0F};
    constexpr std::int64_t kCodeBytes = kValuesInFp4Block / 2;
    const Box values = with_last_axis_scaled(box, kValuesInFp4Block, per_block_);
    engine::Scratch scratch(worker);
    const std::byte* block = fetch(input(), values, worker, scratch);
    for (const std::byte* end = block + input().bytes(values); block != end;
         block += 1 + kCodeBytes) {
      if (dtype() == DType::U8) {
        *out++ = block[0];
        continue;
      }
      for (std::int64_t i = 0; i < kCodeBytes / 2; ++i) {
        const std::byte even = block[1 + 2 * i];
        const std::byte odd = block[2 + 2 * i];
        out[i] = (even & kLow) | (odd << 4);
        out[i + kCodeBytes / 2] = (even >> 4) | (odd & ~kLow);
      }
      out += kCodeBytes;
    }
  }

  std::size_t widest_value() const override {
    return input().widest_value() * kValuesInFp4Block / per_block_;
  }

 private:
  static Shape part_shape(Shape shape, std::int64_t per_block) {
    shape.back() = shape.back() / kValuesInFp4Block * per_block;
    return shape;
  }

  std::int64_t per_block_;
};

StepPtr as_stack_of_one(const StepPtr& step) {
  Shape shape = step->shape();
  shape.insert(shape.begin(), 1);
  return engine::reshape_step(step, shape);
}

StepPtr at_first_index(const StepPtr& stack, std::int64_t index) {
  Box box = whole(stack->shape());
  box.front() = {index, 1};
  return engine::reshape_step(engine::slice_step(stack, box),
                              {stack->shape().begin() + 1, stack->shape().end()});
}

bool are_packed_alike(const ScaledWeight& first, const ScaledWeight& other) {
  return first.layout() == other.layout() && first.parts().roles == other.parts().roles &&
         std::ranges::equal(first.companions(), other.companions(), {}, &engine::Step::dtype,
                            &engine::Step::dtype);
}

}  // namespace

bool is_mlx_type(std::string_view type) {
  return std::ranges::count(find_scheme(kMlx)->types, to_lower(type)) != 0;
}

bool is_mlx_weight(const StepPtr& step) {
  const ScaledWeight* weight = ScaledWeight::of(step);
  return weight != nullptr && weight->scheme().name == kMlx;
}

StepPtr stacked_mlx_weights(const std::vector<StepPtr>& weights) {
  if (weights.empty() || !std::ranges::all_of(weights, is_mlx_weight)) return nullptr;
  const ScaledWeight& first = *ScaledWeight::of(weights.front());
  // A stack's global scale would have another shape than its experts' have together.
  if (first.part(PartRole::GlobalScale)) return nullptr;
  std::vector<StepPtr> codes;
  std::vector<std::vector<StepPtr>> companions(first.companions().size());
  for (const StepPtr& weight : weights) {
    if (!are_packed_alike(first, *ScaledWeight::of(weight))) return nullptr;
    codes.push_back(as_stack_of_one(weight));
    for (std::size_t i = 0; i < companions.size(); ++i)
      companions[i].push_back(as_stack_of_one(weight->companions()[i]));
  }
  Scaling layout = first.layout();
  layout.shape.insert(layout.shape.begin(), std::ssize(weights));
  layout.block.insert(layout.block.begin(), 1);
  ScaledWeight::Parts parts{.scheme = &first.scheme(), .layout = layout};
  for (std::size_t i = 0; i < companions.size(); ++i)
    parts.add(first.parts().roles[i], engine::concat_step(companions[i], 0));
  return std::make_shared<ScaledWeight>(engine::concat_step(codes, 0), std::move(parts));
}

StepPtr unstacked_mlx_weight(const StepPtr& stack, std::int64_t index) {
  const ScaledWeight& weight = *ScaledWeight::of(stack);
  Scaling layout = weight.layout();
  layout.shape.erase(layout.shape.begin());
  layout.block.erase(layout.block.begin());
  ScaledWeight::Parts parts{.scheme = &weight.scheme(), .layout = layout};
  for (std::size_t i = 0; i < weight.companions().size(); ++i) {
    const StepPtr& part = weight.companions()[i];
    const PartRole role = weight.parts().roles[i];
    const bool is_shared = role == PartRole::GlobalScale && element_count(part->shape()) == 1;
    parts.add(role, is_shared ? part : at_first_index(part, index));
  }
  return std::make_shared<ScaledWeight>(at_first_index(stack, index), std::move(parts));
}

StepPtr mlx_weight_of_mxfp4(const StepPtr& blocks) {
  Scaling layout{"mxfp4", 4, blocks->shape(), Shape(blocks->shape().size(), 1)};
  layout.block.back() = kValuesInFp4Block;
  const auto part = [&](DType dtype, std::int64_t per_block) {
    // Two blocks at a time, since a block of one element would let strided boxes through.
    return engine::from_whole_blocks_step(std::make_shared<PartOfMxfp4>(blocks, dtype, per_block),
                                          2 * per_block);
  };
  ScaledWeight::Parts parts{.scheme = find_scheme(kMlx), .layout = layout};
  parts.add(PartRole::Scales, part(DType::U8, 1));
  return std::make_shared<ScaledWeight>(part(DType::U32, kWordsInFp4Block), std::move(parts));
}

void add_mlx_weight(engine::Entries& entries, const std::string& name, const StepPtr& weight) {
  const Naming& naming = find_scheme(kMlx)->namings.front();
  const std::string stem = name.substr(0, name.size() - naming.weight.size());
  entries.add(name, weight, kMlx);
  for (const auto* suffixes : {&naming.telltales, &naming.others}) {
    for (const auto& [suffix, role] : *suffixes) {
      if (const StepPtr part = ScaledWeight::of(weight)->part(role))
        entries.add(stem + std::string(suffix), part, kMlx);
    }
  }
}

}  // namespace loadstone::schemes
