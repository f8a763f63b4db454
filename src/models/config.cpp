#include "models/config.h"

#include <cmath>

#include "core/messages.h"
#include "models/architectures.h"
#include "models/gguf/config_json.h"
#include "models/gguf/keys.h"
#include "models/rope.h"

namespace loadstone::models {
namespace {

using formats::Settings;

constexpr std::int64_t kMostLayers = 10'000;

class ConfigReader {
 public:
  ConfigReader(const Architecture& architecture, const Settings& top)
      : architecture_(architecture),
        top_(top),
        text_(top["text_config"].is_set() ? top["text_config"] : top),
        defaults_(Settings::parse(architecture.defaults, top.file())) {}

  Config read() const {
    Config config{.architecture = std::string(architecture_.name)};
    read_sizes(config);
    read_parts(config);
    read_arithmetic(config);
    const std::int64_t count = size("num_hidden_layers", kMostLayers);
    const std::vector<bool> sliding = sliding_layers(count);
    const LayerConfig full{.rope = rope(false, config)};
    for (const bool slides : sliding) {
      config.layers.push_back(slides ? LayerConfig{size("sliding_window"), rope(true, config)}
                                     : full);
    }
    return config;
  }

 private:
  bool is_multimodal() const { return top_["text_config"].is_set(); }

  /// Nothing for a key that the architecture does not read. Null counts as given.
  Settings setting(std::string_view key) const {
    return defaults_[key].exists() && text_[key].exists() ? text_[key] : defaults_[key];
  }
  Settings needed(std::string_view key) const {
    return setting(key).is_set() || !defaults_[key].is_set() ? setting(key) : defaults_[key];
  }
  std::int64_t size(std::string_view key, std::int64_t most = INT32_MAX) const {
    if (!setting(key).is_set()) setting(key).refuse("and the model needs it");
    return *setting(key).integer(1, most);
  }
  bool flag(std::string_view key) const { return setting(key).flag().value_or(false); }

  void read_sizes(Config& config) const {
    config.vocab_size = size("vocab_size");
    config.hidden_size = size("hidden_size");
    config.intermediate_size = size("intermediate_size");
    config.max_position_embeddings = size("max_position_embeddings");
    const std::int64_t heads = config.num_attention_heads = size("num_attention_heads");
    const Settings key_heads = setting("num_key_value_heads");
    config.num_key_value_heads = key_heads.integer(1, INT32_MAX).value_or(heads);
    if (heads % config.num_key_value_heads != 0) {
      key_heads.refuse(fmt::format("which does not divide the {} attention heads", heads));
    }
    config.head_dim =
        setting("head_dim").integer(1, INT32_MAX).value_or(config.hidden_size / heads);
    if (config.head_dim == 0 || config.head_dim % 2 != 0) {
      fail(ErrorCode::Malformed, "{}: a head has {} dimensions, and the rope needs pairs of them",
           top_.file(), config.head_dim);
    }
  }

  void read_parts(Config& config) const {
    // A multimodal model's head belongs to the whole, and so does its flag.
    config.tie_word_embeddings =
        top_["tie_word_embeddings"].flag().value_or(*defaults_["tie_word_embeddings"].flag());
    config.o_proj_bias = flag("attention_bias");
    config.qkv_bias = architecture_.qkv_bias || config.o_proj_bias;
    config.mlp_bias = flag("mlp_bias");
    config.qk_norm = architecture_.qk_norm;
    config.sandwich_norms = architecture_.sandwich_norms;
    config.norms_add_one = architecture_.norms_add_one;
  }

  void read_arithmetic(Config& config) const {
    if (flag("use_bidirectional_attention")) {
      setting("use_bidirectional_attention").refuse("so it is no decoder", ErrorCode::Unsupported);
    }
    if (!text_["is_causal"].flag().value_or(true)) {
      text_["is_causal"].refuse("so it is no decoder", ErrorCode::Unsupported);
    }
    require_whole_rotation(text_);
    config.hidden_act =
        *needed(defaults_["hidden_act"].exists() ? "hidden_act" : "hidden_activation").text();
    config.rms_norm_eps = *needed("rms_norm_eps").number();
    if (architecture_.scales_embedding) config.embedding_scale = std::sqrt(config.hidden_size);
    config.query_pre_attn_scalar = positive(needed("query_pre_attn_scalar"));
    // transformers applies it in a text-only model alone.
    if (!is_multimodal())
      config.final_logit_softcapping = positive(setting("final_logit_softcapping"));
  }

  std::vector<bool> sliding_layers(std::int64_t count) const {
    std::vector<bool> sliding;
    const Settings types = setting("layer_types");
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
    const auto period = needed("sliding_window_pattern").integer(1, INT32_MAX);
    const auto first = flag("use_sliding_window") && setting("sliding_window").is_set()
                           ? needed("max_window_layers").integer(0, INT32_MAX)
                           : std::nullopt;
    for (std::int64_t layer = 0; layer < count; ++layer) {
      sliding.push_back(period ? (layer + 1) % *period != 0 : first && layer >= *first);
    }
    return sliding;
  }

  /// The older spelling is `rope_theta` with `rope_scaling`, and the newer `rope_parameters`.
  Rope rope(bool sliding, const Config& config) const {
    const bool local = sliding && defaults_["rope_local_base_freq"].exists();
    double theta = *positive(needed(local ? "rope_local_base_freq" : "rope_theta"));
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

  const Architecture& architecture_;
  Settings top_;
  Settings text_;
  Settings defaults_;
};

Config config_from(const Settings& settings, const std::optional<std::string>& name) {
  if (const Architecture* architecture = name ? find_architecture(*name) : nullptr) {
    return ConfigReader(*architecture, settings).read();
  }
  settings["model_type"].refuse("and the architectures are " + architecture_names(),
                                ErrorCode::Unsupported);
}

std::optional<Settings> settings_beside(const Checkpoint& checkpoint) {
  if (gguf::is_model(checkpoint)) {
    return Settings::parse(gguf::config_json(checkpoint), checkpoint.name());
  }
  const std::optional<SideFile> file = checkpoint.side_file("config.json");
  if (!file) return std::nullopt;
  return Settings::parse(file->content, file->name);
}

std::optional<std::string> detect(const Checkpoint& checkpoint,
                                  const std::optional<Settings>& settings) {
  const std::optional<std::string> named = settings ? architecture_in(*settings) : std::nullopt;
  return named ? named : architecture_of_tensors(checkpoint);
}

}  // namespace

std::optional<std::string> detect_architecture(const Checkpoint& checkpoint) {
  if (gguf::is_model(checkpoint)) return gguf::architecture_name(checkpoint);
  return detect(checkpoint, settings_beside(checkpoint));
}

Config read_config(const Checkpoint& checkpoint) {
  const std::optional<Settings> settings = settings_beside(checkpoint);
  if (!settings) {
    fail(ErrorCode::FileNotFound,
         "{}: there is no config.json with it, and tensors do not tell a model's rope or heads; "
         "open the model's folder, or give a config",
         checkpoint.name());
  }
  return config_from(*settings, detect(checkpoint, settings));
}

Config parse_named_config(std::string_view json, std::string name) {
  const Settings settings = Settings::parse(json, std::move(name));
  return config_from(settings, architecture_in(settings));
}

Config parse_config(std::string_view json) { return parse_named_config(json, "the config"); }

}  // namespace loadstone::models
