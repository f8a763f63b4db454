#include "models/vision/shared_rows.h"

#include <fmt/format.h>

#include <cmath>

#include "models/blocks/decoder.h"
#include "models/blocks/keys.h"

namespace loadstone::models::vision {

KeyRows preprocessor_keys(const KeyRows& own) {
  return with_keys({kImageMean, kImageStd, kNormalizes, kRescales, kRescaleFactor,
                    fixed_key("do_resize", KeyType::Flag, "true")},
                   own);
}

TensorRow linear_row(std::string_view role, std::string_view hub, std::string_view gguf,
                     std::string_view shape) {
  return {role, hub, gguf, shape, kAlwaysBiased};
}

TensorRow layer_norm_row(std::string_view role, std::string_view hub, std::string_view gguf,
                         std::string_view size) {
  TensorRow row = linear_row(role, hub, gguf, size);
  row.kind = WeightClass::Norm;
  return row;
}

std::int64_t whole_root(std::int64_t number) {
  return static_cast<std::int64_t>(std::sqrt(static_cast<double>(number)));
}

void require_multiple(const Hyperparameters& tower, std::string_view key, std::int64_t divisor,
                      std::string_view divisor_name) {
  if (tower.size(key) % divisor == 0) return;
  tower[key].refuse(fmt::format("which is no multiple of {} ({})", divisor, divisor_name));
}

void refuse_square_mlp(const gguf::KeyWriter& encoder) {
  const std::int64_t size = encoder.model().size(keys::kMlpSize.key);
  if (size != encoder.model().size(keys::kHiddenSize.key)) return;
  encoder.refuse(fmt::format("the tower's intermediate_size and hidden_size are both {}", size),
                 "then swaps the two matrices of each MLP");
}

}  // namespace loadstone::models::vision
