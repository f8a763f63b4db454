#include "ops/convert/model_questions.h"

#include <algorithm>
#include <array>

#include "loadstone/model_config.h"
#include "ops/convert/quantized_tensors.h"

namespace loadstone::ops {

bool is_gguf_model(const Checkpoint& checkpoint) {
  return checkpoint.format() == "gguf" && checkpoint.metadata().contains("general.architecture") &&
         checkpoint.contains("token_embd.weight");
}

bool has_model_config(const Checkpoint& checkpoint) {
  return is_gguf_model(checkpoint) || checkpoint.side_file("config.json");
}

bool is_known_architecture(const Checkpoint& checkpoint) {
  constexpr std::array kKnown{"gemma3", "qwen3", "qwen2", "llama"};
  return std::ranges::count(kKnown, models::detect_architecture(checkpoint).value_or("")) != 0;
}

std::string known_architectures_text() { return "Gemma 3, Qwen3, Qwen2 or Llama"; }

Selector needed_in_f32_by_llama_cpp(const Checkpoint& /*gguf_model*/) {
  return [](const TensorInfo& info) { return info.shape.size() < 2; };
}

// The largest floating-point tensor that is no part of a scaled weight decides.
std::optional<DType> compute_dtype(const Checkpoint& checkpoint) {
  if (std::ranges::none_of(checkpoint.infos(), has_scales)) return std::nullopt;
  const auto size_if_plain = [](const TensorInfo& info) -> std::uint64_t {
    const bool is_half = info.dtype == DType::F16 || info.dtype == DType::BF16;
    return (is_half || info.dtype == DType::F32) && !has_scales(info) ? info.bytes : 0;
  };
  const TensorInfo& largest = *std::ranges::max_element(checkpoint.infos(), {}, size_if_plain);
  return size_if_plain(largest) == 0 ? DType::F32 : largest.dtype;
}

}  // namespace loadstone::ops
