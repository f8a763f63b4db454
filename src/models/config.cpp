#include "models/config.h"

#include <cmath>

#include "core/messages.h"
#include "models/blocks/decoder.h"
#include "models/model.h"
#include "models/rope.h"

namespace loadstone::models {
namespace {

using formats::Settings;

void check_heads(const Hyperparameters& model) {
  using namespace keys;
  const std::int64_t heads = model.size(kHeads.key);
  if (heads % model.size(kKeyHeads.key) != 0) {
    model[kKeyHeads.key].refuse(fmt::format("which does not divide the {} attention heads", heads));
  }
  if (!has_rope(model.family())) return;
  if (const std::int64_t turned = rotary_dim(model); turned == 0 || turned % 2 != 0) {
    fail(ErrorCode::Malformed,
         "{}: the rope turns {} dimensions of a head, and needs pairs of them",
         model.text_config().file(), turned);
  }
}

void check_causal(const Hyperparameters& model) {
  const Settings is_causal = model.text_config()["is_causal"];
  const Settings is_bidirectional = model["use_bidirectional_attention"];
  if (is_bidirectional.json() == "true")
    is_bidirectional.refuse("so it is no decoder", ErrorCode::Unsupported);
  if (is_causal.flag() == false) is_causal.refuse("so it is no decoder", ErrorCode::Unsupported);
}

void read_parts(const Hyperparameters& model, Config& config) {
  const Family& family = model.family();
  const auto has_bias = [&](std::string_view role) {
    const TensorRow* row = family.tensor(role);
    return row != nullptr && model.has_bias(*row);
  };
  config.tie_word_embeddings = model.flag(keys::kTied.key);
  config.o_proj_bias = has_bias("o_proj");
  config.qkv_bias = has_bias("q_proj");
  config.mlp_bias = has_bias("up_proj");
  config.qk_norm = family.tensor("q_norm") != nullptr;
  config.sandwich_norms = family.tensor("mlp_output_norm") != nullptr;
  config.norms_add_one = norms_add_one(family);
}

void read_arithmetic(const Hyperparameters& model, Config& config) {
  using namespace keys;
  config.hidden_act = *model.or_default(kActivation.key).text();
  config.rms_norm_eps = *model.or_default(kRmsNormEps.key).number();
  if (model.family().scales_embedding) config.embedding_scale = std::sqrt(config.hidden_size);
  config.query_pre_attn_scalar = positive(model.or_default(kScoreScalar.key));
  // transformers applies it in a text-only model alone.
  if (!model.is_multimodal()) config.final_logit_softcapping = positive(model[kFinalSoftcap.key]);
}

}  // namespace

void check_config(const Hyperparameters& model) {
  check_heads(model);
  if (model.family().is_causal) check_causal(model);
  for (int layer = 0; layer < model.layer_count(); ++layer) {
    const bool is_new_type =
        layer == 0 || model.is_full_layer(layer) != model.is_full_layer(layer - 1);
    if (is_new_type && has_rope(model.family())) rope_of(model, model.is_full_layer(layer));
  }
}

Config decoder_config(const Hyperparameters& model) {
  using namespace keys;
  const Family& family = model.family();
  if (!family.fits_config) {
    fail(ErrorCode::Unsupported,
         "{}: {} is no decoder that a Config can describe; load_model gives its config and weights",
         model.text_config().file(), family.name);
  }
  check_heads(model);
  check_causal(model);
  Config config{.architecture = std::string(family.name),
                .vocab_size = model.size(kVocabSize.key),
                .hidden_size = model.size(kHiddenSize.key),
                .intermediate_size = model.size(kMlpSize.key),
                .num_attention_heads = model.size(kHeads.key),
                .num_key_value_heads = model.size(kKeyHeads.key),
                .head_dim = model.size(kHeadDim.key),
                .max_position_embeddings = model.size(kPositions.key)};
  read_parts(model, config);
  read_arithmetic(model, config);
  const LayerConfig full{.rope = rope_of(model, true)};
  for (int layer = 0; layer < model.layer_count(); ++layer) {
    config.layers.push_back(
        model.is_full_layer(layer) ? full : LayerConfig{window_of(model), rope_of(model, false)});
  }
  return config;
}

Config read_config(const Checkpoint& checkpoint) {
  return decoder_config(Model(checkpoint).hyperparameters());
}

Config parse_config(std::string_view json) {
  const Settings config = Settings::parse(json, "the config");
  const Family* family = family_in(config);
  if (family == nullptr) refuse_unknown_family(config);
  return decoder_config(Hyperparameters(*family, config));
}

}  // namespace loadstone::models
