#include "schemes/ggml/weighted_rows.h"

#include <algorithm>

#include "engine/steps/step.h"
#include "kernels/ggml/encode.h"

namespace loadstone::schemes {

void scale_importance_for(DType dtype, std::span<float> importance) {
  const std::size_t length = dtype_info(dtype).block_elements;
  for (std::size_t start = 0; start < importance.size(); start += length) {
    const std::span<float> block = importance.subspan(start, length);
    const float greatest = std::ranges::max(block);
    for (float& each : block) each = greatest > 0 ? each / greatest : 1;
  }
}

// The encoders want a number for each value. The rows repeat those numbers, so a row and one run
// more are enough for a run that starts at any column, and they stay in the cache.
kernels::Encoded encode_weighted_rows(DType dtype, const std::byte* values, std::int64_t count,
                                      std::span<const float> importance, std::byte* out,
                                      engine::Worker& worker) {
  constexpr std::int64_t kRun = 32 * kMostBlockElements;
  const std::int64_t columns = std::ssize(importance);
  const std::int64_t length = std::min(count, columns + kRun);
  engine::Scratch scratch(worker);
  auto* repeated = reinterpret_cast<float*>(scratch.take(length * sizeof(float)));
  for (std::int64_t start = 0; start < length; start += columns) {
    std::copy_n(importance.data(), std::min(columns, length - start), repeated + start);
  }
  const kernels::ggml::Encoder encode = kernels::ggml::find_encoder(dtype);
  for (std::int64_t start = 0; start < count; start += kRun) {
    const kernels::Encoded result =
        encode(values + start * sizeof(float), repeated + start % columns,
               out + bytes_of(dtype_info(dtype), start), std::min(kRun, count - start));
    if (result != kernels::Encoded::Done) return result;
  }
  return kernels::Encoded::Done;
}

}  // namespace loadstone::schemes
