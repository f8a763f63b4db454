#include <cmath>

#include "models/blocks/decoder.h"
#include "models/gguf/config_maker.h"

namespace loadstone::models {
namespace {

constexpr KeyRow multiplier(std::string_view key, std::string_view gguf) {
  return {
      .key = key, .type = KeyType::Number, .fallback = "1.0", .gguf = gguf, .gguf_fallback = "1.0"};
}

constexpr KeyRow kScoreMultiplier = multiplier("attention_multiplier", gguf::kScoreScale);

void read_granite(gguf::ConfigMaker& config) {
  const gguf::ModelKeys& file = config.file();
  if (file.flag(gguf::kRopeFinetuned) == false) {
    file.refuse(gguf::kRopeFinetuned, "so it has no rope, which no config can say",
                ErrorCode::Unsupported);
  }
  if (file.has(kScoreMultiplier.gguf)) return;
  const std::int64_t head_dim = file.size(
      keys::kHeadDim.gguf, file.size(keys::kHiddenSize.gguf) / file.size(keys::kHeads.gguf));
  config[kScoreMultiplier.key] = 1 / std::sqrt(head_dim);
}

}  // namespace

Family granite_family() {
  using namespace keys;
  return {
      .name = "granite",
      .title = "Granite",
      .model_types = {"granite"},
      .usual_class = "GraniteForCausalLM",
      .keys = decoder_keys({.vocab_size = "32000",
                            .layers = "32",
                            .positions = "2048",
                            .hidden_size = "4096",
                            .mlp_size = "11008",
                            .heads = "32"},
                           {kAttentionBias, kMlpBias, kScoreMultiplier,
                            multiplier("embedding_multiplier", "embedding_scale"),
                            multiplier("residual_multiplier", "residual_scale"),
                            multiplier("logits_scaling", "logit_scale")}),
      .tensors = llama_family().tensors,
      .mlx_lm = {.eight_bit_roles = {"o_proj", "down_proj", kHeadRole},
                 .assumed_sizes = {kHeadsFillHiddenSize}},
      .llama_cpp = {.name = "granite", .rope_tensors = RopeTensors::Llama3, .read = read_granite}};
}

}  // namespace loadstone::models
