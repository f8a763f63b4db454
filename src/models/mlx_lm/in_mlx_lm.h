#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace loadstone::models {

/// Whether mlx-lm's model computes its logits with the embedding.
enum class MlxLmHead : std::uint8_t { AsConfigured, AlwaysTied, NeverTied };

/// A key of `config.json` with a formula for its value, in the model's last layer.
struct KeyFormula {
  std::string_view key;
  std::string_view formula;
};

inline constexpr KeyFormula kHeadsFillHiddenSize{"head_dim", "hidden_size / num_attention_heads"};
inline constexpr KeyFormula kFourfoldMlp{"intermediate_size", "4 * hidden_size"};

/// The two modules that mlx-lm makes of a row's `Split`, with the shapes that they have in GGUF.
struct MlxLmSplit {
  std::string_view role{};
  std::string_view first{};
  std::string_view second{};
};

/// How mlx-lm's version of a decoder differs from the standard layout. Beside these, every model
/// of mlx-lm has the last two axes of its convolutions swapped.
struct InMlxLm {
  bool has_model = true;
  /// mlx-lm reads the Hub's files as they are, so the names and the config of a source are kept.
  bool reads_hub_layout = false;

  /// It knows the family only under the first of its `model_types`, with a `text_config`.
  bool needs_text_config = false;
  std::string_view body_prefix = "model";
  bool has_head_in_body = false;
  std::string_view layers{};  ///< Its name for the list of layers, if not the Hub's.
  /// The module that has a stack of all experts for each of `gate_proj`, `up_proj` and `down_proj`.
  std::string_view experts = "layers.{layer}.mlp.switch_mlp";
  MlxLmSplit split{};
  /// It stores each norm that adds 1 to its weight with the 1 added.
  bool shifts_norms = false;
  MlxLmHead head = MlxLmHead::AsConfigured;

  std::vector<std::string_view> unquantized_roles{};
  /// These get 8 bits in groups of 64, whatever the rest get.
  std::vector<std::string_view> eight_bit_roles{};

  std::vector<KeyFormula> own_keys{};  ///< It reads these, and transformers may not write them.
  std::vector<KeyFormula> assumed_sizes{};      ///< It computes with these, whatever a config says.
  std::vector<std::string_view> needed_keys{};  ///< It fails if one of these is null.
};

}  // namespace loadstone::models
