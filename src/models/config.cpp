#include "models/config.h"

#include <cmath>

#include "core/messages.h"
#include "models/common_blocks.h"
#include "models/model.h"
#include "models/rope.h"
#include "models/transforms.h"

namespace loadstone::models {
namespace {

using formats::Settings;

class ConfigReader {
 public:
  explicit ConfigReader(const Hyperparameters& model)
      : model_(model), family_(model.family()), text_(model.text_config()) {}

  Config read() const {
    Config config{.architecture = std::string(family_.name)};
    read_sizes(config);
    read_parts(config);
    read_arithmetic(config);
    const std::vector<bool> sliding = sliding_layers(model_.layer_count());
    const LayerConfig full{.rope = rope(false, config)};
    for (const bool slides : sliding) {
      config.layers.push_back(slides ? LayerConfig{window(), rope(true, config)} : full);
    }
    return config;
  }

 private:
  std::int64_t window() const {
    model_["sliding_window"].integer(1, INT32_MAX);  // It may be 0 only if it is not in use.
    return model_.size("sliding_window");
  }

  void read_sizes(Config& config) const {
    config.vocab_size = model_.size("vocab_size");
    config.hidden_size = model_.size("hidden_size");
    config.intermediate_size = model_.size("intermediate_size");
    config.max_position_embeddings = model_.size("max_position_embeddings");
    const std::int64_t heads = config.num_attention_heads = model_.size("num_attention_heads");
    config.num_key_value_heads = model_.size("num_key_value_heads");
    if (heads % config.num_key_value_heads != 0) {
      model_["num_key_value_heads"].refuse(
          fmt::format("which does not divide the {} attention heads", heads));
    }
    config.head_dim = model_.size("head_dim");
    if (config.head_dim == 0 || config.head_dim % 2 != 0) {
      fail(ErrorCode::Malformed, "{}: a head has {} dimensions, and the rope needs pairs of them",
           text_.file(), config.head_dim);
    }
  }

  void read_parts(Config& config) const {
    config.tie_word_embeddings = model_.flag("tie_word_embeddings");
    const auto has_bias = [&](std::string_view role) {
      const TensorRow* row = family_.tensor(role);
      return row != nullptr && model_.has_bias(*row);
    };
    config.o_proj_bias = has_bias("o_proj");
    config.qkv_bias = has_bias("q_proj");
    config.mlp_bias = has_bias("up_proj");
    config.qk_norm = family_.tensor("q_norm") != nullptr;
    config.sandwich_norms = family_.tensor("mlp_output_norm") != nullptr;
    config.norms_add_one = family_.tensor(kFinalNormRole)->transform == &kAddOne;
  }

  void read_arithmetic(Config& config) const {
    if (model_.flag("use_bidirectional_attention")) {
      model_["use_bidirectional_attention"].refuse("so it is no decoder", ErrorCode::Unsupported);
    }
    if (!text_["is_causal"].flag().value_or(true)) {
      text_["is_causal"].refuse("so it is no decoder", ErrorCode::Unsupported);
    }
    require_whole_rotation(text_);
    config.hidden_act = *model_.or_default(activation_key(family_)).text();
    config.rms_norm_eps = *model_.or_default("rms_norm_eps").number();
    if (family_.scales_embedding) config.embedding_scale = std::sqrt(config.hidden_size);
    config.query_pre_attn_scalar = positive(model_.or_default("query_pre_attn_scalar"));
    // transformers applies it in a text-only model alone.
    if (!model_.is_multimodal()) {
      config.final_logit_softcapping = positive(model_["final_logit_softcapping"]);
    }
  }

  std::vector<bool> sliding_layers(std::int64_t count) const {
    std::vector<bool> sliding;
    const Settings types = model_["layer_types"];
    for (const Settings& type : types.items()) {
      sliding.push_back(type.text() == "sliding_attention");
      if (!sliding.back() && type.text() != "full_attention") {
        type.refuse("not full_attention or sliding_attention", ErrorCode::Unsupported);
      }
    }
    if (types.is_set()) {
      if (std::ssize(sliding) != count) types.refuse(fmt::format("not a list of {} layers", count));
      return sliding;
    }
    const auto period = model_.or_default("sliding_window_pattern").integer(1, INT32_MAX);
    const bool has_windows = model_.flag("use_sliding_window") && model_["sliding_window"].is_set();
    const std::int64_t first =
        has_windows ? model_.or_default("max_window_layers").integer(0, INT32_MAX).value_or(0)
                    : count;
    for (std::int64_t layer = 0; layer < count; ++layer) {
      sliding.push_back(period ? (layer + 1) % *period != 0 : layer >= first);
    }
    return sliding;
  }

  /// The older spelling is `rope_theta` with `rope_scaling`, and the newer `rope_parameters`.
  Rope rope(bool sliding, const Config& config) const {
    const bool local = sliding && family_.key("rope_local_base_freq") != nullptr;
    double theta = *positive(model_.or_default(local ? "rope_local_base_freq" : "rope_theta"));
    Settings parameters = text_["rope_parameters"];
    if (parameters["full_attention"].exists() || parameters["sliding_attention"].exists() ||
        local) {
      parameters = parameters[sliding ? "sliding_attention" : "full_attention"];
    }
    if (!local && !text_["rope_scaling"].is_empty()) {
      theta = positive(parameters["rope_theta"]).value_or(theta);
      parameters = text_["rope_scaling"];
    }
    return read_rope(parameters, theta, config.max_position_embeddings,
                     text_["original_max_position_embeddings"]);
  }

  const Hyperparameters& model_;
  const Family& family_;
  Settings text_;
};

}  // namespace

std::string_view activation_key(const Family& family) {
  return family.key("hidden_act") != nullptr ? "hidden_act" : "hidden_activation";
}

Config decoder_config(const Hyperparameters& model) {
  if (!model.family().is_decoder) {
    fail(ErrorCode::Unsupported, "{}: {} is no decoder; load_model gives its config and weights",
         model.text_config().file(), model.family().name);
  }
  return ConfigReader(model).read();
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
