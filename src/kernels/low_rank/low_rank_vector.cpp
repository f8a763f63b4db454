#include <array>
#include <numeric>

#include "kernels/low_rank/low_rank.h"
#include "kernels/vector_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/low_rank/low_rank_vector.cpp"
#include <hwy/foreach_target.h>  // Includes this file once for each target; it must come first.
#include <hwy/highway.h>

#include "kernels/float_lanes-inl.h"

HWY_BEFORE_NAMESPACE();
namespace loadstone::kernels::low_rank::HWY_NAMESPACE {
namespace {

#if LOADSTONE_HAS_VECTORS

using namespace loadstone::kernels::HWY_NAMESPACE;

constexpr std::size_t kBlockRows = 4;

/// Adds to `rows` rows of two vectors each, whose sums stay in registers all along the rank.
template <std::size_t rows, class Tag>
HWY_INLINE void add_block(Tag tag, const Product& product, std::size_t row, std::size_t column,
                          std::byte* values) {
  constexpr std::size_t kWidth = hn::MaxLanes(Tag());
  const float* left = product.left + row * product.rank;
  const float* right = product.panels + panel_index(product.rank, 0, column);
  hn::Vec<Tag> sums[rows * 2];
#pragma GCC unroll 8
  for (std::size_t i = 0; i < rows * 2; ++i) sums[i] = hn::Zero(tag);
  for (std::size_t k = 0; k < product.rank; ++k) {
    const auto low = hn::LoadU(tag, right + k * kPanel);
    const auto high = hn::LoadU(tag, right + k * kPanel + kWidth);
#pragma GCC unroll 4
    for (std::size_t i = 0; i < rows; ++i) {
      const auto factor = hn::Set(tag, left[i * product.rank + k]);
      sums[2 * i] = hn::Add(sums[2 * i], hn::Mul(factor, low));
      sums[2 * i + 1] = hn::Add(sums[2 * i + 1], hn::Mul(factor, high));
    }
  }
  const auto scale = hn::Set(tag, product.scale);
#pragma GCC unroll 8
  for (std::size_t i = 0; i < rows * 2; ++i) {
    std::byte* at =
        values + ((row + i / 2) * product.columns + column + i % 2 * kWidth) * sizeof(float);
    store_lanes(tag, hn::Add(load_lanes(tag, at), hn::Mul(sums[i], scale)), at);
  }
}

void add_product(const Product& given, std::byte* values) {
  const Product product = given;  // A copy, which no store through `values` can change.
  const hn::ScalableTag<float> tag;
  constexpr std::size_t kStrip = 2 * hn::MaxLanes(decltype(tag)());
  static_assert(kPanel % kStrip == 0);
  const std::size_t whole = product.columns / kPanel * kPanel;
  // Strip by strip, so that the strip of `right` is in the L1 cache for all the rows.
  for (std::size_t column = 0; column < whole; column += kStrip) {
    std::size_t row = 0;
    for (; row + kBlockRows <= product.rows; row += kBlockRows) {
      add_block<kBlockRows>(tag, product, row, column, values);
    }
    for (; row < product.rows; ++row) add_block<1>(tag, product, row, column, values);
  }
  for (std::size_t row = 0; row < product.rows && whole < product.columns; ++row) {
    reference_kernels().add_product(
        {product.left + row * product.rank, product.panels + whole * product.rank, 1, product.rank,
         product.columns - whole, product.scale},
        values + (row * product.columns + whole) * sizeof(float));
  }
}

double sum_of_squares(const std::byte* values, std::size_t count) {
  const hn::CappedTag<double, kPartialSums> tag;
  const hn::Rebind<float, decltype(tag)> narrow;
  constexpr std::size_t kWidth = hn::MaxLanes(decltype(tag)());
  constexpr std::size_t kVectors = kPartialSums / kWidth;
  hn::Vec<decltype(tag)> lanes[kVectors];
  for (auto& each : lanes) each = hn::Zero(tag);
  std::size_t i = 0;
  for (; i + kPartialSums <= count; i += kPartialSums) {
#pragma GCC unroll 4
    for (std::size_t v = 0; v < kVectors; ++v) {
      const auto wide =
          hn::PromoteTo(tag, load_lanes(narrow, values + (i + v * kWidth) * sizeof(float)));
      lanes[v] = hn::Add(lanes[v], hn::Mul(wide, wide));
    }
  }
  std::array<double, kPartialSums> sums{};
  for (std::size_t v = 0; v < kVectors; ++v) hn::StoreU(lanes[v], tag, sums.data() + v * kWidth);
  for (; i < count; ++i) {
    sums[i % kPartialSums] += reference_kernels().sum_of_squares(values + i * sizeof(float), 1);
  }
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

const Kernels* vector_kernels() {
  static constexpr Kernels kKernels{add_product, sum_of_squares};
  return &kKernels;
}

#else

const Kernels* vector_kernels() { return &reference_kernels(); }

#endif  // LOADSTONE_HAS_VECTORS

}  // namespace
}  // namespace loadstone::kernels::low_rank::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace loadstone::kernels::low_rank {

HWY_EXPORT(vector_kernels);

const Kernels& kernels() { return *HWY_DYNAMIC_DISPATCH(vector_kernels)(); }

}  // namespace loadstone::kernels::low_rank
#endif  // HWY_ONCE
