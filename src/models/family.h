#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/steps/step.h"
#include "schemes/encoder.h"

// A family of models is data: a table of its config's keys, and a table of its tensors. Each table
// serves both conventions, transformers' and GGUF's, in both directions. A family has a file in
// arch/ and a row in families.cpp, and no other code tests for a particular one. config.cpp and
// gguf/ know what the keys of ropes and windows mean, for any family that has a row for them.

namespace loadstone::models {

class Hyperparameters;
using schemes::WeightClass;

enum class KeyType : std::uint8_t {
  Size,    ///< A whole number from 1, and U32 in GGUF.
  Count,   ///< The same from 0.
  Number,  ///< F32 in GGUF.
  Flag,
  Text,
  List,
};

/// One key of `config.json`. A family reads no key that it has no row for.
struct KeyRow {
  std::string_view key;
  KeyType type = KeyType::Size;
  std::string_view fallback = "null";  ///< transformers' default, as JSON.
  /// The size, if the key is null or GGUF lacks it: other keys, joined by `*` or `/`.
  std::string_view formula{};
  std::string_view other_spelling{};
  bool is_outside_text_config = false;  ///< A multimodal model has it for the whole.

  std::string_view gguf{};                         ///< After the architecture's name and a dot.
  std::array<std::string_view, 2> gguf_repeats{};  ///< Further keys that must have the same value.
  /// The role whose number of rows gives the size in GGUF, whatever a key says.
  std::string_view gguf_rows_of{};
  /// For what GGUF has no key for: the value, as JSON, with which llama.cpp always computes.
  std::string_view in_llama_cpp{};

  constexpr KeyRow with_default(std::string_view json) const {
    KeyRow row = *this;
    row.fallback = json;
    return row;
  }
};

/// How a tensor's values differ in GGUF, with its inverse. transforms.h has them all.
struct Transform {
  engine::StepPtr (*to_gguf)(const engine::StepPtr& values, const Hyperparameters& model);
  engine::StepPtr (*from_gguf)(const engine::StepPtr& values, const Hyperparameters& model);
};

/// How tensor parallelism shares out a matrix. A bias is cut with the rows, and otherwise whole.
enum class Cut : std::uint8_t {
  None,
  Rows,
  Columns,
  QueryHeadRows,
  QueryHeadColumns,
  KeyHeadRows,
};

/// For `TensorRow::bias`.
inline constexpr std::string_view kAlwaysBiased = "always";

/// One module: a weight, and perhaps a bias. In its names, `{layer}` and `{expert}` stand for
/// numbers.
struct TensorRow {
  std::string_view role;
  /// Its name on the Hub, without the prefixes that only wrap it, such as `model`.
  std::string_view hub;
  /// Its name in GGUF. If only `hub` has `{expert}`, GGUF stacks the experts along a new first
  /// axis.
  std::string_view gguf;
  /// Each length as a `KeyRow::formula`, or `any`, with commas between.
  std::string_view shape;
  std::string_view bias{};  ///< The flag that gives it a bias, or `kAlwaysBiased`.
  const Transform* transform = nullptr;
  Cut cut = Cut::None;
  WeightClass kind = WeightClass::Matrix;

  bool is_head = false;      ///< It stands beside the model's body, and so lacks the body's prefix.
  bool is_optional = false;  ///< Only the tensors tell whether a model has it.
  /// If set, only the layers for which it is true have the module.
  bool (*is_in_layer)(const Hyperparameters& model, int layer) = nullptr;

  constexpr bool is_per_layer() const { return hub.find("{layer}") != std::string_view::npos; }
  constexpr bool is_per_expert() const { return hub.find("{expert}") != std::string_view::npos; }
};

using TensorRows = std::vector<TensorRow>;

/// When `convert` changes a model between the two conventions, rather than writing plain tensors.
enum class Translation : std::uint8_t { Never, WherePossible, Always };

/// What llama.cpp's version of a family does, which no key of a GGUF file changes.
struct InLlamaCpp {
  std::string_view name{};  ///< Its `general.architecture`.
  Translation translation = Translation::WherePossible;
  bool has_rope_divisors = false;
  bool has_any_bias = false;  ///< Otherwise only those that every model of the family has.
  bool heads_fill_hidden_size = false;
  /// One layer in so many is full, unless the file says otherwise. If 0, no layer can slide.
  std::int64_t window_period = 0;
  /// A model of so many layers scales its scores by the hidden size per head, not by `head_dim`.
  std::int64_t layers_scaled_by_hidden_size = 0;
  /// llama-quantize gives more bits to a model of so many layers, which it takes to be of 70B.
  std::int64_t layers_of_70b = 0;
  bool only_grouped_queries_are_70b = false;
};

/// Tensors that a checkpoint may hold beside the model, which is bound and converted without them.
struct Extras {
  std::vector<std::string> globs;
  std::string_view what;  ///< For the warning: `the vision tower and its projector`.
};

inline constexpr std::string_view kUsualBodyPrefix = "model";
/// Older files store what `Rope::frequencies` gives.
inline constexpr const char* kRopeBuffers = "*rotary_emb.inv_freq";

struct Family {
  std::string_view name;
  std::string_view title;                     ///< As people write it: `Gemma 3`.
  std::vector<std::string_view> model_types;  ///< The last is that of the text model alone.
  std::string_view usual_class;
  /// What an entry of the config's `architectures` begins with.
  std::vector<std::string_view> class_prefixes;

  std::vector<KeyRow> keys;
  /// In the order of a GGUF file. The rows of a layer stand together.
  TensorRows tensors;

  std::string_view body_prefix = kUsualBodyPrefix;
  /// Whether it is causal and has a rope, so that a `Config` describes its attention.
  bool is_decoder = true;
  bool scales_embedding = false;  ///< By the square root of the hidden size.
  /// Globs of tables that older files store, and that the config gives. They are passed over.
  std::vector<std::string> buffers{kRopeBuffers};
  std::vector<Extras> extras{};
  /// Ends of names in older files, each with the end that it stands for.
  std::vector<std::pair<std::string_view, std::string_view>> older_suffixes{};
  InLlamaCpp llama_cpp{};

  /// Each gives null if the family has no such row.
  const KeyRow* key(std::string_view wanted) const;
  const TensorRow* tensor(std::string_view role) const;
  bool has_experts() const;
};

/// The first row of this role, or null.
const TensorRow* find_role(std::span<const TensorRow> rows, std::string_view role);

std::span<const Family> families();
/// Their names with commas between, for messages.
std::string family_names();

}  // namespace loadstone::models
