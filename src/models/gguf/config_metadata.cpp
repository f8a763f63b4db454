#include "models/gguf/config_metadata.h"

#include <algorithm>
#include <cmath>

#include "core/messages.h"
#include "models/config.h"
#include "models/gguf/keys.h"
#include "models/rope.h"
#include "schemes/ggml.h"

namespace loadstone::models::gguf {
namespace {

constexpr std::int64_t kMostLlamaCppLayers = 512;

class KeyWriter {
 public:
  explicit KeyWriter(const Hyperparameters& model)
      : model_(model), family_(model.family()), config_(decoder_config(model)) {}

  Metadata write() {
    check_parts();
    check_arithmetic();
    metadata_[schemes::kGgufArchitecture] = family_.llama_cpp.name;
    for (const KeyRow& row : family_.keys) write_row(row);
    if (config_.final_logit_softcapping) set_number(kSoftcapping, *config_.final_logit_softcapping);

    const auto full = std::ranges::find_if(config_.layers,
                                           [](const auto& layer) { return !layer.sliding_window; });
    const Rope& rope = (full != config_.layers.end() ? *full : config_.layers.front()).rope;
    write_rope(rope);
    write_windows(rope, full - config_.layers.begin() + 1);
    return std::move(metadata_);
  }

 private:
  void set(std::string_view key, MetadataValue value) {
    metadata_[fmt::format("{}.{}", family_.llama_cpp.name, key)] = std::move(value);
  }
  void set_size(std::string_view key, std::int64_t size) {
    set(key, static_cast<std::uint32_t>(size));
  }
  void set_number(std::string_view key, double number) { set(key, static_cast<float>(number)); }

  void write_row(const KeyRow& row) {
    if (const std::string value = model_.or_default(row.key).json();
        !row.in_llama_cpp.empty() && value != row.in_llama_cpp) {
      refuse(fmt::format("{} is {}", row.key, value),
             fmt::format("always uses {}", row.in_llama_cpp));
    }
    for (const std::string_view key : {row.gguf, row.gguf_repeats[0], row.gguf_repeats[1]}) {
      if (key.empty()) continue;
      if (row.type == KeyType::Number) {
        set_number(key, *model_.or_default(row.key).number());
      } else {
        set_size(key, model_.size(row.key));
      }
    }
  }

  /// `instead` goes on from "and llama.cpp's qwen2".
  [[noreturn]] void refuse(std::string_view claim, std::string_view instead) const {
    fail(ErrorCode::Unsupported, "{}: {}, and llama.cpp's {} {}", model_.text_config().file(),
         claim, family_.llama_cpp.name, instead);
  }

  void check_parts() const {
    if (std::ssize(config_.layers) > kMostLlamaCppLayers) {
      refuse(fmt::format("num_hidden_layers is {}", config_.layers.size()),
             fmt::format("has at most {}", kMostLlamaCppLayers));
    }
    if (config_.o_proj_bias && !family_.llama_cpp.has_any_bias) {
      refuse("attention_bias is true", "has no such biases");
    }
    if (family_.llama_cpp.heads_fill_hidden_size &&
        config_.head_dim * config_.num_attention_heads != config_.hidden_size) {
      refuse(fmt::format("head_dim is {}", config_.head_dim),
             "has heads that add up to hidden_size");
    }
  }

  void check_arithmetic() const {
    const std::string_view key = activation_key(family_);
    const std::string_view quoted = family_.key(key)->fallback;
    const std::string activation(quoted.substr(1, quoted.size() - 2));
    const std::string_view alias = activation == "silu" ? "swish" : "gelu_new";
    if (config_.hidden_act != activation && config_.hidden_act != alias) {
      refuse(fmt::format("{} is {}", key, in_quotes(config_.hidden_act)),
             "always uses " + activation);
    }
    const auto scalar = static_cast<double>(
        score_scalar(family_, std::ssize(config_.layers),
                     config_.hidden_size / config_.num_attention_heads, config_.head_dim));
    if (config_.query_pre_attn_scalar.value_or(scalar) != scalar) {
      refuse(fmt::format("query_pre_attn_scalar is {}", *config_.query_pre_attn_scalar),
             fmt::format("uses {} for a model of these sizes", scalar));
    }
  }

  void write_rope(const Rope& rope) {
    set_number(kTheta, rope.theta);
    if (rope.type == "default") return;
    if (rope.type == "llama3" && family_.llama_cpp.has_rope_divisors) return;  // A tensor.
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
    const std::int64_t usual_period = family_.llama_cpp.window_period;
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

  const Hyperparameters& model_;
  const Family& family_;
  Config config_;
  Metadata metadata_;
};

}  // namespace

Metadata config_metadata(const Hyperparameters& model) { return KeyWriter(model).write(); }

}  // namespace loadstone::models::gguf
