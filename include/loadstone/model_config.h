#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "loadstone/checkpoint.h"
#include "loadstone/export.h"

// Fields are named as transformers names them.

namespace loadstone::models {

/// Rotary position embedding, which pairs the two halves of each head.
struct LOADSTONE_API Rope {
  double theta = 10'000;
  std::string type = "default";  ///< Or `linear`, `llama3`, `yarn`, or whatever the config says.
  double factor = 1;
  std::int64_t original_max_position_embeddings = 0;
  double low_freq_factor = 1;   ///< For `llama3`.
  double high_freq_factor = 4;  ///< For `llama3`.
  double beta_fast = 32;        ///< For `yarn`.
  double beta_slow = 1;         ///< For `yarn`.
  bool truncate = true;         ///< For `yarn`.
  double attention_factor = 1;  ///< Multiplies the rotated queries and keys.

  /// Radians per position for each of a head's pairs. Throws for a type not named above.
  std::vector<float> frequencies(std::int64_t head_dim) const;

  bool operator==(const Rope&) const = default;
};

struct LayerConfig {
  /// If set, a query sees this many positions at most, its own included.
  std::optional<std::int64_t> sliding_window{};
  Rope rope{};

  bool operator==(const LayerConfig&) const = default;
};

/// All that an engine must know of a decoder-only transformer. Fill one in to bind another kind.
struct Config {
  std::string architecture{};  ///< A family of docs/models.md, such as `gemma3`.

  std::int64_t vocab_size = 0;
  std::int64_t hidden_size = 0;
  std::int64_t intermediate_size = 0;
  std::int64_t num_attention_heads = 0;
  std::int64_t num_key_value_heads = 0;
  std::int64_t head_dim = 0;
  std::int64_t max_position_embeddings = 0;
  std::vector<LayerConfig> layers{};

  bool tie_word_embeddings = false;
  bool qkv_bias = false;
  bool o_proj_bias = false;
  bool mlp_bias = false;
  bool qk_norm = false;         ///< Each head of q and k is normed, before the rope.
  bool sandwich_norms = false;  ///< The outputs of attention and of the MLP are normed too.
  bool norms_add_one = false;   ///< Norms multiply by `1 + weight`.

  std::string hidden_act = "silu";  ///< Or `gelu_pytorch_tanh`, or whatever the config says.
  double rms_norm_eps = 1e-6;
  double embedding_scale = 1;
  std::optional<double>
      query_pre_attn_scalar{};  ///< Scores are divided by its root, or `head_dim`'s.
  std::optional<double> final_logit_softcapping{};

  bool operator==(const Config&) const = default;
};

/// One of `Config::architecture`'s names, or any other `model_type` as `config.json` has it, or
/// a GGUF model's `general.architecture`. If the config names none, the tensors' names decide.
/// Throws if the config is broken.
LOADSTONE_API std::optional<std::string> detect_architecture(const Checkpoint& checkpoint);

/// From the `config.json` beside the weights, with transformers' defaults for what it omits.
/// Of a GGUF model, from its metadata.
LOADSTONE_API Config read_config(const Checkpoint& checkpoint);
/// From the text of a `config.json`, which must name its architecture.
LOADSTONE_API Config parse_config(std::string_view json);

}  // namespace loadstone::models
