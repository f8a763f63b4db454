#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/catalog.h"
#include "engine/sharding.h"
#include "formats/json_edit.h"
#include "loadstone/quantization.h"
#include "schemes/encoder.h"

// A scheme is one way to quantise weights. Each has a file or a folder here that fills in a
// `Scheme`, and a row in schemes.cpp. Other code names a scheme only to serve a runtime that has
// its own, as mlx-lm does.

namespace loadstone::schemes {

using engine::Catalog;
using engine::StepPtr;

class ScaledWeight;

/// What a tensor is to the quantised weight that it stands beside.
enum class PartRole : std::uint8_t {
  Scales,
  Biases,
  ZeroPoints,
  GroupIndices,
  GlobalScale,
  InputFactors,   ///< The layer multiplies each input by one, so decoding folds them into the
                  ///< weight.
  InputDivisors,  ///< The same, but it divides by them.
  Descriptor,     ///< A few bytes that tell the layout, such as the weight's true shape.
  Codebook,       ///< The number that each code stands for.
  ScalesOfScales,
  CodebookOfScales,
  Activations,  ///< It describes the layer's input or output, and not the weight.
  Other,        ///< No decoder knows it, so the weight is not decoded.
};

/// One way in which a scheme names a weight and its parts. Each name is the same stem and a suffix.
struct Naming {
  struct Suffix {
    std::string_view text;
    PartRole role = PartRole::Other;
  };

  std::string_view weight;
  bool (*holds_codes)(const DTypeInfo& stored);
  std::vector<Suffix> telltales;  ///< At least one of these must be there.
  std::vector<Suffix> others{};
  /// What takes the place of `weight` in the name once it is decoded, if anything does.
  std::optional<std::string_view> decoded{};
  /// What the stored name has after its last dot, and the decoded one has not.
  std::string_view lead{};
  /// Other layouts have these names too, so they count only in a model that declares the scheme.
  bool needs_declaration = false;
};

/// A function that is null is something that the scheme cannot do. One that has only a name and
/// namings is recognised, so that its weights are never taken for plain numbers.
struct Scheme {
  std::string_view name;  ///< As `TensorInfo::quantization` gives it.
  std::vector<Naming> namings{};
  /// Why it is not decoded, if more can be said than that this version cannot.
  std::string_view why_not_decoded{};

  /// Which values each scale covers, from the shapes and the config. Throws if they leave any
  /// doubt. `group_size` is as in `DequantizeOptions`.
  Scaling (*layout)(const ScaledWeight& weight, std::int64_t group_size) = nullptr;
  /// The values in F32. `weight` is a `ScaledWeight`.
  StepPtr (*decode)(const StepPtr& weight, const Scaling& layout) = nullptr;
  /// The modes of the layouts that it gives.
  std::vector<std::string_view> modes{};
  /// Its tools turn every layer into a linear one, so GPT-2's `Conv1D` weights are transposed.
  bool transposes_conv1d = false;

  /// How many values along the axis must stay together when the weight is cut.
  std::int64_t (*cut_unit)(const ScaledWeight& weight, const Scaling& layout,
                           std::size_t axis) = nullptr;
  /// The `ScaledWeight` of a portion of the values along the axis, which holds whole units.
  StepPtr (*cut)(const StepPtr& weight, const Scaling& layout, std::size_t axis,
                 const engine::Portion& portion) = nullptr;

  std::vector<std::string> types{};         ///< Those of `Checkpoint::quantize` that it encodes.
  std::vector<std::int64_t> group_sizes{};  ///< Those that the options may name.
  /// `type` is an index into `types`. Throws for options that the type does not take.
  std::unique_ptr<Encoder> (*make_encoder)(std::size_t type,
                                           const EncoderRequest& request) = nullptr;
  /// The same, for options that give a size and no type. One scheme has it.
  std::unique_ptr<Encoder> (*make_encoder_for_size)(const EncoderRequest& request) = nullptr;

  // How a model declares the scheme. Decoding its last weight removes all of these.

  std::vector<std::string_view> methods{};  ///< The config's `quant_method`, in lower case.
  /// A file of its own settings beside the config, which declares it if the config does not.
  std::string_view side_file{};
  /// Globs of the tensors that only mark a model as quantised.
  std::vector<std::string> markers{};
  /// Takes these weights, by their decoded names, out of the metadata's account of the model.
  void (*unmark)(Metadata& metadata, std::span<const std::string> decoded, bool are_all) = nullptr;

  /// The key of the config's list of modules that are not quantised. If empty, no config describes
  /// a model that is decoded in part.
  std::string_view plain_modules_key{};
  std::string_view plain_modules_in_side_file{};  ///< A JSON pointer to another such list.
  /// Makes the config describe the checkpoint's weights, in place of an edit to that list.
  void (*describe)(formats::Json& config, const Catalog& catalog) = nullptr;
  bool config_names_weights = false;  ///< Then renaming a weight outdates the config too.
};

/// The name for what may be quantised in a model that declares a method which no scheme has.
inline constexpr std::string_view kUnknownScheme = "unknown scheme";

/// A weight belongs to the first of these whose naming fits it.
std::span<const Scheme> all_schemes();
/// Null if no scheme has this name.
const Scheme* find_scheme(std::string_view name);

/// Whether this is a weight with scales beside it, as in MLX and FP8, or one of those scales.
inline bool has_scales(const TensorInfo& info) { return !info.quantization.empty(); }

/// Whether the tensor is in ggml's blocks, or is a weight with scales or one of its parts.
inline bool is_quantized(const TensorInfo& info) {
  return has_scales(info) || dtype_info(info.dtype).kind == DTypeKind::Quantized;
}

/// `model.norm` for `model.norm.weight`.
inline std::string_view module_of(std::string_view name) { return name.substr(0, name.rfind('.')); }

// For `Naming::holds_codes`.

inline bool is_integer(const DTypeInfo& type) {
  return type.kind == DTypeKind::Signed || type.kind == DTypeKind::Unsigned;
}
inline bool is_fp8(const DTypeInfo& type) {
  return type.kind == DTypeKind::Float && type.block_elements == 1 && type.block_bytes == 1;
}

inline bool is_int8(const DTypeInfo& type) { return type.dtype == DType::I8; }
inline bool is_bytes(const DTypeInfo& type) { return type.dtype == DType::U8; }
/// Whether the dtype is too narrow for a weight that needs no scales.
inline bool is_narrow(const DTypeInfo& type) {
  return is_fp8(type) || is_integer(type) ||
         (type.kind == DTypeKind::Float && type.block_elements > 1);
}

/// The two namings that most tools give a weight of plain codes: `fc.weight` beside
/// `fc.weight_scale` or the like, and `w` beside `w_scale`.
std::vector<Naming> usual_namings(bool (*holds_codes)(const DTypeInfo&));
/// The first of them, for a scheme that the model has to declare.
Naming declared_naming(bool (*holds_codes)(const DTypeInfo&));

/// The name of a weight of this scheme once it is decoded: `fc.weight` for GPTQ's `fc.qweight`.
std::string decoded_name(const Scheme& scheme, const std::string& name);
/// The same for a tensor of any scheme, or of none.
std::string decoded_name(const TensorInfo& info);
/// The other names under which a scheme may store the weight that decodes to this one.
std::vector<std::string> stored_names(const std::string& decoded);

}  // namespace loadstone::schemes
