#include "models/gguf/hyperparameters.h"

#include <algorithm>
#include <cmath>

#include "core/messages.h"
#include "models/gguf/keys.h"
#include "models/rope.h"

namespace loadstone::models::gguf {
namespace {

constexpr std::int64_t kMostLlamaCppLayers = 512;

class KeyWriter {
 public:
  KeyWriter(const Config& config, const std::string& file)
      : config_(config), file_(file), architecture_(*find_architecture(config.architecture)) {}

  Metadata write() {
    check_parts();
    check_arithmetic();
    metadata_[kArchitecture] = architecture_.name;
    set_size(kLayers, std::ssize(config_.layers));
    set_size(kContext, config_.max_position_embeddings);
    set_size(kVocabularySize, config_.vocab_size);
    set_size(kHiddenSize, config_.hidden_size);
    set_size(kMlpSize, config_.intermediate_size);
    set_size(kHeads, config_.num_attention_heads);
    set_size(kKeyHeads, config_.num_key_value_heads);
    for (const char* key : {kKeyLength, kValueLength, kRopeLength}) set_size(key, config_.head_dim);
    set_number(kEpsilon, config_.rms_norm_eps);
    if (config_.final_logit_softcapping) set_number(kSoftcapping, *config_.final_logit_softcapping);

    const auto full = std::ranges::find_if(config_.layers,
                                           [](const auto& layer) { return !layer.sliding_window; });
    const Rope& rope = (full != config_.layers.end() ? *full : config_.layers.front()).rope;
    write_rope(rope);
    write_windows(rope, full - config_.layers.begin() + 1);
    return std::move(metadata_);
  }

 private:
  void set(const char* key, MetadataValue value) {
    metadata_[fmt::format("{}.{}", architecture_.name, key)] = std::move(value);
  }
  void set_size(const char* key, std::int64_t size) { set(key, static_cast<std::uint32_t>(size)); }
  void set_number(const char* key, double number) { set(key, static_cast<float>(number)); }

  /// `instead` goes on from "and llama.cpp's qwen2".
  [[noreturn]] void refuse(std::string_view claim, std::string_view instead) const {
    fail(ErrorCode::Unsupported, "{}: {}, and llama.cpp's {} {}", file_, claim, architecture_.name,
         instead);
  }

  void check_parts() const {
    if (std::ssize(config_.layers) > kMostLlamaCppLayers) {
      refuse(fmt::format("num_hidden_layers is {}", config_.layers.size()),
             fmt::format("has at most {}", kMostLlamaCppLayers));
    }
    if (config_.o_proj_bias && !architecture_.llama_cpp.has_any_bias) {
      refuse("attention_bias is true", "has no such biases");
    }
    if (architecture_.llama_cpp.heads_fill_hidden_size &&
        config_.head_dim * config_.num_attention_heads != config_.hidden_size) {
      refuse(fmt::format("head_dim is {}", config_.head_dim),
             "has heads that add up to hidden_size");
    }
  }

  void check_arithmetic() const {
    const formats::Settings defaults = formats::Settings::parse(architecture_.defaults, file_);
    const char* key = defaults["hidden_act"].exists() ? "hidden_act" : "hidden_activation";
    const std::string activation = *defaults[key].text();
    const std::string_view alias = activation == "silu" ? "swish" : "gelu_new";
    if (config_.hidden_act != activation && config_.hidden_act != alias) {
      refuse(fmt::format("{} is {}", key, in_quotes(config_.hidden_act)),
             "always uses " + activation);
    }
    const auto scalar = static_cast<double>(
        score_scalar(architecture_, std::ssize(config_.layers),
                     config_.hidden_size / config_.num_attention_heads, config_.head_dim));
    if (config_.query_pre_attn_scalar.value_or(scalar) != scalar) {
      refuse(fmt::format("query_pre_attn_scalar is {}", *config_.query_pre_attn_scalar),
             fmt::format("uses {} for a model of these sizes", scalar));
    }
  }

  void write_rope(const Rope& rope) {
    set_number(kTheta, rope.theta);
    if (rope.type == "default") return;
    if (rope.type == "llama3" && architecture_.llama_cpp.has_rope_divisors) return;  // A tensor.
    if (rope.type != "linear" && rope.type != "yarn") {
      refuse("rope_type is " + in_quotes(rope.type), "has no such rope");
    }
    set(kRopeType, rope.type);
    set_number(kRopeFactor, rope.factor);
    if (rope.type == "linear") return;
    const Rope usual;
    if (rope.beta_fast != usual.beta_fast || rope.beta_slow != usual.beta_slow || !rope.truncate) {
      refuse(fmt::format("beta_fast, beta_slow and truncate are {}, {} and {}", rope.beta_fast,
                         rope.beta_slow, rope.truncate),
             fmt::format("always uses {}, {} and true", usual.beta_fast, usual.beta_slow));
    }
    set_size(kRopeContext, rope.original_max_position_embeddings);
    if (growth_of(rope) != 1) set(kRopeGrowth, growth_of(rope));
  }

  /// Beyond that which llama.cpp works out from the factor.
  static float growth_of(const Rope& rope) {
    if (rope.type != "yarn") return 1;
    return static_cast<float>(rope.attention_factor / yarn_growth(rope.factor));
  }

  void write_windows(const Rope& full_rope, std::int64_t period) {
    const auto sliding = std::ranges::find_if(
        config_.layers, [](const LayerConfig& layer) { return layer.sliding_window.has_value(); });
    if (sliding == config_.layers.end()) return;
    const std::int64_t window = *sliding->sliding_window;
    const std::int64_t usual_period = architecture_.llama_cpp.window_period;
    if (usual_period == 0) {
      if (window >= config_.max_position_embeddings && sliding->rope == full_rope) return;
      refuse(fmt::format("sliding_window is {} and in use", window), "has no windows");
    }
    if (!has_period(period))
      refuse("layer_types is irregular", "makes every n-th layer a full one");
    if (sliding->rope.type != "default") {
      refuse("the sliding layers' rope_type is " + in_quotes(sliding->rope.type),
             "does not scale their rope");
    }
    if (growth_of(full_rope) != 1) {
      refuse(fmt::format("attention_factor is {}", full_rope.attention_factor),
             "would apply it to the sliding layers too");
    }
    set_size(kWindow, window);
    set_number(kSlidingTheta, sliding->rope.theta);
    if (!has_period(usual_period)) set_size(kWindowPeriod, period);
  }

  bool has_period(std::int64_t period) const {
    for (std::int64_t layer = 0; layer < std::ssize(config_.layers); ++layer) {
      if (config_.layers[layer].sliding_window.has_value() != slides(layer, period)) return false;
    }
    return true;
  }

  const Config& config_;
  const std::string& file_;
  const Architecture& architecture_;
  Metadata metadata_;
};

}  // namespace

Metadata hyperparameters(const Config& config, const std::string& file) {
  return KeyWriter(config, file).write();
}

}  // namespace loadstone::models::gguf
