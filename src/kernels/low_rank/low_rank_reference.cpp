#include <array>
#include <cstring>
#include <numeric>

#include "kernels/low_rank/low_rank.h"

namespace loadstone::kernels::low_rank {
namespace {

void add_product(const Product& product, std::byte* values) {
  for (std::size_t row = 0; row < product.rows; ++row) {
    for (std::size_t column = 0; column < product.columns; ++column, values += sizeof(float)) {
      float sum = 0;
      for (std::size_t k = 0; k < product.rank; ++k) {
        sum += product.left[row * product.rank + k] *
               product.panels[panel_index(product.rank, k, column)];
      }
      float value = 0;
      std::memcpy(&value, values, sizeof value);
      value += sum * product.scale;
      std::memcpy(values, &value, sizeof value);
    }
  }
}

double sum_of_squares(const std::byte* values, std::size_t count) {
  std::array<double, kPartialSums> sums{};
  for (std::size_t i = 0; i < count; ++i) {
    float value = 0;
    std::memcpy(&value, values + i * sizeof value, sizeof value);
    sums[i % kPartialSums] += static_cast<double>(value) * value;
  }
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

}  // namespace

const Kernels& reference_kernels() {
  static constexpr Kernels kKernels{add_product, sum_of_squares};
  return kKernels;
}

}  // namespace loadstone::kernels::low_rank
