// LoRA's update: a product of low rank, added to a matrix.

#include <algorithm>

#include "engine/steps/resident.h"
#include "engine/steps/steps.h"
#include "engine/steps/tiling.h"
#include "kernels/low_rank/low_rank.h"
#include "ops/lora/update_steps.h"

namespace loadstone::lora {
namespace {

using namespace engine;

using kernels::low_rank::kPanel;
using kernels::low_rank::panel_index;

/// Takes boxes of whole panels only.
class AddedProduct final : public DerivedStep {
 public:
  AddedProduct(const StepPtr& matrix, StepPtr left, StepPtr right, float scale)
      : DerivedStep(DType::F32, matrix->shape(), {matrix, left, right}),
        left_(std::move(left)),
        right_(std::move(right)),
        scale_(scale) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    const std::shared_ptr<const Tensor> right =
        right_in_panels_.get(worker, [&] { return in_panels(worker); });
    const std::int64_t rank = right_->shape()[0];
    Scratch scratch(worker);
    in_pieces(*this, box, out, in_cached_rows(box, std::max(box[1].count, rank)), 1,
              [&](const Box& piece, std::byte* to) {
                input().produce(piece, to, worker);
                kernels::low_rank::kernels().add_product(
                    {.left = produce_floats(*left_, {piece[0], {0, rank}}, worker, scratch),
                     .panels = right->span<float>().data() + piece[1].start * rank,
                     .rows = static_cast<std::size_t>(piece[0].count),
                     .rank = static_cast<std::size_t>(rank),
                     .columns = static_cast<std::size_t>(piece[1].count),
                     .scale = scale_},
                    to);
              });
  }

  std::optional<Extent> extent(const Box& box) const override {
    return changed(input().extent(box));
  }

 private:
  Tensor in_panels(Worker& worker) const {
    const Shape& shape = right_->shape();
    const auto count = static_cast<std::int64_t>(divide_up(shape[1], kPanel));
    Tensor panels = Tensor::empty(DType::F32, {count, shape[0], kPanel});
    const std::span<float> to = panels.span<float>();
    Scratch scratch(worker);
    const Tiling tiling(shape, kCacheTileFloats, kPanel, right_->storage_order());
    for (std::int64_t i = 0, tiles = tiling.count(); i < tiles; ++i) {
      const Box tile = tiling.tile(i);
      const float* row = produce_floats(*right_, tile, worker, scratch);
      for (std::int64_t k = tile[0].start; k <= tile[0].last(); ++k, row += tile[1].count) {
        for (std::int64_t at = 0; at < tile[1].count; at += kPanel) {
          std::copy_n(row + at, std::min<std::int64_t>(kPanel, tile[1].count - at),
                      &to[panel_index(shape[0], k, tile[1].start + at)]);
        }
      }
    }
    return panels;
  }

  StepPtr left_;
  StepPtr right_;
  float scale_;
  Resident right_in_panels_;  // Every row needs all of it.
};

}  // namespace

std::int64_t in_cached_rows(const Box& box, std::int64_t width) {
  constexpr std::int64_t kRowsAtOnce = 4;  // As the kernel takes them.
  return std::max<std::int64_t>(kCacheTileFloats / width / kRowsAtOnce, 1) * kRowsAtOnce *
         box.back().count;
}

StepPtr added_product_step(const StepPtr& matrix, StepPtr left, StepPtr right, float scale) {
  return from_whole_blocks_step(
      std::make_shared<AddedProduct>(matrix, std::move(left), std::move(right), scale), kPanel);
}

}  // namespace loadstone::lora
