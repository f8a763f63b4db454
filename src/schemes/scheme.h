#pragma once

#include <cstdint>
#include <memory>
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
// `Scheme`, and a row in schemes.cpp. No other code tests for a particular scheme.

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
  Activations,  ///< It describes the layer's input or output, and not the weight.
  Other,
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
  std::string_view decoded{};
};

/// A function that is null is something that the scheme cannot do. One that has only a name and
/// namings is recognised, so that its weights are never taken for plain numbers.
struct Scheme {
  std::string_view name;  ///< As `TensorInfo::quantization` gives it.
  std::vector<Naming> namings{};

  /// Which values each scale covers, from the shapes and the config. Throws if they leave any
  /// doubt. `group_size` is as in `DequantizeOptions`.
  Scaling (*layout)(const ScaledWeight& weight, std::int64_t group_size) = nullptr;
  /// The values in F32. `weight` is a `ScaledWeight`.
  StepPtr (*decode)(const StepPtr& weight, const Scaling& layout) = nullptr;
  /// The modes of the layouts that it gives.
  std::vector<std::string_view> modes{};

  /// How many values along the axis must stay together when the weight is cut.
  std::int64_t (*cut_unit)(const Scaling& layout, std::size_t axis) = nullptr;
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

  /// Makes a model's config describe the checkpoint's weights, after views have changed which are
  /// quantised. If null, the config's list of modules that are not quantised is extended.
  void (*describe)(formats::Json& config, const Catalog& catalog) = nullptr;
  /// A file of its own settings beside the config, which is not copied once no weight needs it.
  std::string_view side_file{};
  bool config_names_weights = false;  ///< Then renaming a weight outdates the config too.
};

/// A weight belongs to the first of these whose naming fits it.
std::span<const Scheme> all_schemes();
/// Null if no scheme has this name.
const Scheme* find_scheme(std::string_view name);

/// Whether the tensor is in ggml's blocks, or is a weight with scales or one of its parts.
inline bool is_quantized(const TensorInfo& info) {
  return !info.quantization.empty() || dtype_info(info.dtype).kind == DTypeKind::Quantized;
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

/// The two namings that most tools give a weight of plain codes: `fc.weight` beside
/// `fc.weight_scale` or the like, and `w` beside `w_scale`.
std::vector<Naming> usual_namings(bool (*holds_codes)(const DTypeInfo&));

}  // namespace loadstone::schemes
