#pragma once

#include <cstddef>

// The arithmetic of merging an adapter. Values are F32 and row-major. No pointer to bytes need be
// aligned. Every target gives the reference's bits, however a matrix is cut into calls.

namespace loadstone::kernels::low_rank {

/// The right factor is cut into panels of this many columns, so that it is read in one stream.
inline constexpr std::size_t kPanel = 32;

/// `scale * left * right`
struct Product {
  const float* left;    ///< [rows, rank]
  const float* panels;  ///< `right`, as [columns / kPanel, rank, kPanel]. The last may have gaps.
  std::size_t rows;
  std::size_t rank;
  std::size_t columns;
  float scale;
};

/// Where `Product::panels` has the value of `right` in row `k` and this column.
constexpr std::size_t panel_index(std::size_t rank, std::size_t k, std::size_t column) {
  return (column / kPanel * rank + k) * kPanel + column % kPanel;
}

/// A sum of squares is made of this many, each of every `kPartialSums`-th value.
inline constexpr std::size_t kPartialSums = 8;

struct Kernels {
  /// Adds to `values`, which is [rows, columns]. Each sum runs along the rank, and is then scaled.
  void (*add_product)(const Product& product, std::byte* values);
  double (*sum_of_squares)(const std::byte* values, std::size_t count);
};

/// The fastest for this CPU. Cheap to call.
const Kernels& kernels();
const Kernels& reference_kernels();

}  // namespace loadstone::kernels::low_rank
