#pragma once

#include "models/blocks/keys.h"
#include "models/family.h"

// The rows of a decoder of Llama's shape, and the ways in which families change them.

namespace loadstone::models {

// The roles that code asks for by name. `Decoder`'s members have the first three names.
inline constexpr std::string_view kEmbeddingRole = "embed_tokens";
inline constexpr std::string_view kHeadRole = "lm_head";
inline constexpr std::string_view kFinalNormRole = "norm";
inline constexpr std::string_view kClassifierRole = "classifier";
/// Every draft layer has this, and no other layer does.
inline constexpr std::string_view kDraftInputRole = "draft_input_proj";

/// transformers' defaults for the keys that every such decoder has, as JSON.
struct DecoderDefaults {
  std::string_view vocab_size;
  std::string_view layers;
  std::string_view positions;
  std::string_view hidden_size;
  std::string_view mlp_size;
  std::string_view heads;
  std::string_view key_heads = "null";
  std::string_view head_dim = "null";
  std::string_view eps = "1e-6";
  std::string_view theta = "1e4";
  std::string_view tied = "false";
};

/// Each of `changes` replaces the row of its key, or is added.
KeyRows with_keys(KeyRows rows, const KeyRows& changes);
KeyRows decoder_keys(const DecoderDefaults& defaults, const KeyRows& changes = {});

/// The ways in which decoders of Llama's shape differ.
struct LlamaVariant {
  std::string_view qkv_bias{};  ///< Each of these three is as `TensorRow::bias`.
  std::string_view output_bias{};
  std::string_view mlp_bias{};
  bool qk_norm = false;
  bool sandwich_norms = false;
  Transforms norms{};
  Transforms queries_and_keys{};
};

/// A whole decoder with a gated MLP in every layer.
TensorRows llama_rows(const LlamaVariant& variant);

TensorRow norm_row(std::string_view role, std::string_view hub, std::string_view gguf,
                   std::string_view size = "hidden_size", Transforms transforms = {});
/// A lone tensor of F32 in GGUF. Its names are whole.
TensorRow parameter_row(std::string_view role, std::string_view hub, std::string_view gguf,
                        std::string_view shape, Cut cut = {}, Transforms transforms = {});
/// One matrix for the queries, the keys and the values, in that order.
TensorRow fused_qkv_row(std::string_view hub, std::string_view bias = {});
/// One matrix for the gate and then the other input of a gated MLP.
TensorRow fused_gate_up_row(std::string_view hub);
/// Scores for each label. Only a model whose class has it is given one.
TensorRow classifier_row(std::string_view hub, std::string_view bias = {});

/// Whether its norms multiply by `1 + weight`.
bool norms_add_one(const Family& family);

// Each of these needs a row of every role that it is given.

TensorRow& row_of(TensorRows& rows, std::string_view role);
/// Gives each role, which is the first of a pair, another name on the Hub.
void rename_on_hub(TensorRows& rows,
                   std::initializer_list<std::pair<std::string_view, std::string_view>> names);
void insert_after(TensorRows& rows, std::string_view role, const TensorRows& more);
/// Puts `others`, which may be none, in the place of these roles.
void replace_roles(TensorRows& rows, std::initializer_list<std::string_view> roles,
                   const TensorRows& others = {});
/// The rows of attention, from `q_proj` to `o_proj`, are then in the full layers alone, and
/// `others` in the rest.
void add_other_mixer(TensorRows& rows, TensorRows others);
/// Adds what a draft layer has beside the rows of any layer.
void add_draft_rows(TensorRows& rows, const Transforms& norms = {});

/// For `LayerTypes::is_full`: with `use_sliding_window`, the layers from `max_window_layers` slide.
bool is_before_windows(const Hyperparameters& model, int layer);
/// For the same: every layer slides if there is a `sliding_window`.
bool has_no_window(const Hyperparameters& model, int layer);

/// For `InLlamaCpp::write`, in a family whose every fourth layer has no rope in llama.cpp.
void require_every_fourth_layer_unrotated(gguf::KeyWriter& file);
/// For its `read`. Newer files list which layers have a rope.
void read_rotated_layers(gguf::ConfigMaker& config);
inline constexpr KeyRow kRotatedLayers{.key = "no_rope_layers", .type = KeyType::Json};
inline constexpr KeyRow kUnrotatedPeriod = size_key("no_rope_layer_interval", "4");
bool is_rotated_layer(const Hyperparameters& model, int layer);

}  // namespace loadstone::models
