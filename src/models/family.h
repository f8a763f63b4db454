#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "models/key_row.h"
#include "models/mlx_lm/in_mlx_lm.h"
#include "models/tensor_row.h"

// A family of models is data: a table of its config's keys, and a table of its tensors. Each table
// serves both conventions, transformers' and GGUF's, in both directions. A family has a file in
// arch/ and a name in the list below, and no other code tests for a particular one. Families share
// the rows in blocks/. What no row can say is a hook in the family's file.

namespace loadstone::formats {
class Settings;
}

namespace loadstone::models {

namespace gguf {
class ConfigMaker;
class KeyWriter;
class ModelKeys;
}  // namespace gguf

struct Tower;

inline constexpr std::string_view kFullAttention = "full_attention";
inline constexpr std::string_view kSlidingAttention = "sliding_attention";

/// A model has layers of full attention, and perhaps those of one other type. `layer_types` tells
/// which, if the family has that key and the config sets it. Otherwise these do.
struct LayerTypes {
  std::string_view other = kSlidingAttention;
  std::string_view period{};        ///< A formula: one layer in so many is full.
  bool period_starts_full = false;  ///< The full layer is the first of its period, not the last.
  LayerTest is_full = nullptr;      ///< If there is no period. If this is null too, all are full.
  bool ends_full = false;           ///< The last layer is full, whatever the config says.

  bool is_full_in(std::int64_t length_of_period, int layer) const {
    return (layer + (period_starts_full ? 0 : 1)) % length_of_period == 0;
  }
};

/// The rope of the sliding layers, beside that of the full ones.
enum class SlidingRope : std::uint8_t {
  Same,
  Unscaled,
  Own,  ///< Unscaled, and with the theta of `keys::kSlidingTheta`.
};

/// What `convert` does with a model that cannot be changed between the two conventions.
enum class OnFailure : std::uint8_t { WritesPlainTensors, Fails };

/// Whether llama.cpp reads the tensor `output`. It computes with the embedding where it does not.
enum class OutputTensor : std::uint8_t { Optional, Required, Never };

/// The type of rope that GGUF holds as a tensor of divisors, and not as keys.
enum class RopeTensors : std::uint8_t { None, Llama3, LongRope, Proportional };

/// What llama.cpp does with yarn's `mscale_all_dim`.
enum class YarnMultiplier : std::uint8_t { Unread, ScalesRope, ScalesScores };

/// What llama.cpp's version of a family does, which no key of a GGUF file changes.
struct InLlamaCpp {
  std::string_view name{};  ///< Its `general.architecture`.
  /// Tells this family's files from those of the plain family that has the same `name`.
  bool (*describes)(const gguf::ModelKeys& file) = nullptr;
  /// The family that its files come back as, if transformers has no class for its text model.
  std::string_view comes_back_as{};
  OnFailure on_failure = OnFailure::WritesPlainTensors;
  OutputTensor output = OutputTensor::Optional;

  RopeTensors rope_tensors = RopeTensors::None;
  YarnMultiplier yarn_multiplier = YarnMultiplier::Unread;
  bool reads_yarn_betas = false;
  /// Real models of the family have betas or a ramp of yarn that llama.cpp lacks, and it runs them
  /// well enough. That is then a warning, and otherwise an error.
  bool approximates_yarn = false;

  /// One layer in so many is full, unless the file says otherwise. If 0, all are.
  std::int64_t period = 0;
  bool lists_layer_types = false;  ///< It reads a flag for each layer, and no period.
  bool needs_window = false;       ///< It aborts if no layer slides.
  bool ignores_windows = false;    ///< As `approximates_yarn`, for windows that it does not apply.

  /// A model of so many layers scales its scores by the hidden size per head, not by `head_dim`.
  std::int64_t layers_scaled_by_hidden_size = 0;
  /// llama-quantize gives more bits to a model of so many layers, which it takes to be of 70B.
  std::int64_t layers_of_70b = 0;
  bool only_grouped_queries_are_70b = false;

  /// It passes over an adapter of these roles, or aborts. It passes over a classifier's too.
  std::vector<std::string_view> unadapted_roles{};
  bool has_draft_layers = false;
  bool has_dense_modules = false;  ///< It applies two of sentence-transformers' after pooling.
  /// It takes the softmax of a classifier's scores. A language model can then rank texts too, by
  /// the scores of two of its tokens, if it is given this prompt.
  std::string_view ranking_prompt{};
  bool always_ranks = false;  ///< Otherwise only a model that is named as a reranker does.

  /// Makes further checks and sets further keys, after the rows have set theirs.
  void (*write)(gguf::KeyWriter& file) = nullptr;
  /// Sets keys of the config, before the rows do. They pass over the keys that it has read or set.
  void (*read)(gguf::ConfigMaker& config) = nullptr;
};

/// Tensors that a checkpoint may hold beside the model, which is bound and converted without them.
struct Extras {
  std::vector<std::string> globs;
  std::string_view what;  ///< For the warning: `the vision tower and its projector`.
};

inline constexpr std::string_view kVisionTower = "the vision tower and its projector";

/// A name in some files, with the name that it stands for.
struct Alias {
  std::string_view stored;
  std::string_view standard;
};

inline constexpr std::string_view kUsualBodyPrefix = "model";
/// Older files store what `Rope::frequencies` gives.
inline constexpr const char* kRopeBuffers = "*rotary_emb.inv_freq";

enum class FamilyKind : std::uint8_t { Dense, Experts, Hybrid, Embedding, Vision };

struct Family {
  std::string_view name;
  std::string_view title;  ///< As people write it: `Gemma 3`.
  FamilyKind kind = FamilyKind::Dense;
  std::vector<std::string_view> model_types;  ///< The last is that of the text model alone.
  /// Tells this family's configs from those of the plain family that has the same `model_type`.
  bool (*describes)(const formats::Settings& config) = nullptr;
  /// Of the text model. Its other classes begin as this one does.
  std::string_view usual_class;
  /// What else an entry of the config's `architectures` may begin with.
  std::vector<std::string_view> other_classes{};

  KeyRows keys;
  /// In the order of a GGUF file. The rows of a layer stand together.
  TensorRows tensors;
  std::vector<StackRow> stacks{};
  LayerTypes layer_types{};
  SlidingRope sliding_rope = SlidingRope::Same;

  std::string_view body_prefix = kUsualBodyPrefix;
  /// That prefix in transformers' memory, in a multimodal model.
  std::string_view multimodal_prefix = "model.language_model";
  bool is_causal = true;
  bool fits_config = false;       ///< A `Config` says all that its attention and norms do.
  bool scales_embedding = false;  ///< By the square root of the hidden size.
  /// Globs of tables that older files store, and that the config gives. They are passed over.
  std::vector<std::string> buffers{kRopeBuffers};
  std::vector<Extras> extras{};
  const Tower* tower = nullptr;  ///< The tables of its vision tower, if llama.cpp can be given it.
  std::vector<Alias> older_suffixes{};
  /// A draft layer predicts a further token, for speculative decoding. The standard layout numbers
  /// such layers on from the last. These are the beginnings of the names of one that is stored
  /// apart, each with its name within that layer.
  std::vector<Alias> draft_names{};
  InMlxLm mlx_lm{};
  InLlamaCpp llama_cpp{};

  /// Each gives null if the family has no such row.
  const KeyRow* key(std::string_view wanted) const;
  const TensorRow* tensor(std::string_view role) const;
  bool has_experts() const;
  /// `Qwen3`, of `Qwen3ForCausalLM`.
  std::string_view class_stem() const;
};

std::span<const Family> families();
/// By its name, one of its `model_types` or its name in GGUF. Null if there is none.
const Family* find_family(std::string_view name);
/// Their names with commas between, for messages.
std::string family_names();

// Each of these is defined in the file of its name in arch/. Of those that share a `model_type` or
// a name in GGUF, the plain one comes first.
// clang-format off
#define LOADSTONE_FAMILIES(X)                                                                     \
  X(gemma3) X(qwen3) X(qwen2) X(llama) X(mistral) X(ministral) X(mistral3) X(ministral3)          \
  X(gemma2) X(gemma4) X(phi3) X(granite) X(olmo2) X(olmo3) X(smollm3) X(glm4) X(gpt2)             \
  X(gpt_neox) X(mixtral) X(qwen2_moe) X(qwen3_moe) X(granitemoe) X(glm4_moe) X(deepseek_v2)       \
  X(deepseek_v3) X(gpt_oss) X(llama4) X(qwen3_next) X(qwen3_5) X(qwen3_5_moe) X(lfm2) X(mamba2)   \
  X(bert) X(xlm_roberta) X(modernbert) X(embeddinggemma) X(qwen3_reranker) X(smolvlm)             \
  X(qwen2_5_vl) X(qwen3_vl)
// clang-format on

#define LOADSTONE_DECLARE_FAMILY(name) Family name##_family();
LOADSTONE_FAMILIES(LOADSTONE_DECLARE_FAMILY)

}  // namespace loadstone::models
