#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "models/transforms.h"
#include "schemes/encoder.h"

// A table describes a model in its standard layout: the Hub's names, each expert by itself, and a
// row for each output in every matrix. layouts.h leads there from the layouts that files have.

namespace loadstone::models {

using schemes::WeightClass;

/// How tensor parallelism shares out a tensor. A bias is cut with the rows, and otherwise whole.
struct Cut {
  /// A stretch of a fused matrix, which is shared out by itself.
  struct Part {
    std::string_view length;  ///< A formula.
    std::string_view heads{};
  };

  int axis = -1;             ///< If negative, every rank has the whole.
  std::string_view heads{};  ///< The key that counts the heads, which stay whole.
  std::vector<Part> parts{};
};

/// For `TensorRow::bias`.
inline constexpr std::string_view kAlwaysBiased = "always";

/// Makes two tensors of GGUF from the rows of one matrix.
struct Split {
  std::string_view first_rows;  ///< A formula. These go to `TensorRow::gguf`.
  std::string_view second_gguf;
  std::string_view unsplit_gguf;  ///< Older files have the Hub's matrix under this name.
  Transforms first{};
  Transforms second{};
};

using LayerTest = bool (*)(const Hyperparameters& model, int layer);

/// One module: a weight, and perhaps a bias. In its names, `{layer}` and `{expert}` stand for
/// numbers.
struct TensorRow {
  std::string_view role;
  /// Its name on the Hub, without the prefixes that only wrap it, such as `model`.
  std::string_view hub;
  /// Its name in GGUF. If only `hub` has `{expert}`, GGUF stacks the experts along a new first
  /// axis.
  std::string_view gguf;
  /// Each length as a formula, or `any`, with commas between.
  std::string_view shape;
  std::string_view bias{};  ///< The flag that gives it a bias, or `kAlwaysBiased`.
  Transforms transforms{};  ///< On the way to GGUF, in order, and before any `split`.
  Cut cut{};
  WeightClass kind = WeightClass::Matrix;
  std::optional<Split> split{};

  std::string_view in_memory{};  ///< What transformers 5 renames it to as it loads, if it does.
  bool is_parameter = false;     ///< A lone tensor, whose names are whole: no `.weight` follows.
  bool is_conv1d = false;        ///< The Hub has it with a row for each input, as GPT-2's are.
  bool is_head = false;  ///< It stands beside the model's body, and so lacks the body's prefix.

  std::string_view needs{};  ///< A flag, or a size above 0, without which the model lacks it.
  LayerTest is_in_layer = nullptr;  ///< If set, only the layers for which it is true have it.
  bool is_optional = false;         ///< Only the tensors tell whether a model has it.
  bool may_linger = false;          ///< Some files store it where the model does not use it.

  bool is_per_layer() const { return hub.find("{layer}") != std::string_view::npos; }
  bool is_per_expert() const { return hub.find("{expert}") != std::string_view::npos; }
};

using TensorRows = std::vector<TensorRow>;

/// One tensor that holds a matrix, or two, of every expert of a layer, along its first axis.
struct StackRow {
  std::string_view name;  ///< The tensor's, in the manner of `TensorRow::hub`.
  /// With two, each expert has the outputs of the first and then those of the second.
  std::vector<std::string_view> roles;
  std::string_view bias{};     ///< The tensor that holds the biases, if there are any.
  bool alternates = false;     ///< The outputs of the two roles take turns instead.
  bool is_transposed = false;  ///< Each matrix has a row for each input.
  bool is_on_hub = false;      ///< transformers saves it. Otherwise it saves experts one by one.
  /// It is on the Hub, but runtimes want the experts one by one once they are quantised.
  bool is_apart_when_quantized = false;
  /// Its module tells PEFT that it is transposed. PEFT takes any other stack's rows for outputs.
  bool is_transposed_for_peft = false;
  bool is_in_memory = true;  ///< A loaded model of transformers 5 has it.
};

/// The first row of this role, or null.
const TensorRow* find_role(std::span<const TensorRow> rows, std::string_view role);

}  // namespace loadstone::models
