#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "engine/catalog.h"
#include "loadstone/adapter.h"

// An adapter in one form, whatever its layout. Its steps are in their stored dtypes.

namespace loadstone::lora {

using engine::Catalog;
using engine::StepPtr;

/// `scale * b * a`, in the orientation of a `Linear`, or of a stack of them for experts.
struct Update {
  enum class Layer : std::uint8_t {
    Linear,
    FanInFanOut,  ///< The config says that the weight is stored [inputs, outputs].
    Embedding,    ///< Stored [inputs, outputs].
  };

  StepPtr a{};  ///< [rank, inputs]
  StepPtr b{};  ///< [outputs, rank]
  double scale = 1;
  Layer layer = Layer::Linear;
  StepPtr magnitudes{};  ///< DoRA's, or null.
  /// mlx-lm has a magnitude for each stored row, and PEFT one for each output.
  bool scales_stored_rows = false;
  StepPtr bias{};  ///< PEFT's `lora_B.bias`, or null.
};

/// A tensor that takes the place of one of the model's.
struct Replacement {
  StepPtr values{};
  /// It is one module's own copy, as with `modules_to_save`, so a tied weight does not follow it.
  bool is_own = false;
};

/// The inside of an `Adapter`.
class AdapterContents {
 public:
  static const AdapterContents& of(const Adapter& adapter) { return *adapter.contents_; }
  static Adapter adapter(std::shared_ptr<const AdapterContents> contents) {
    return Adapter(std::move(contents));
  }

  std::string layout;
  std::string place;  ///< What messages call it.
  io::Place folder;   ///< Where a trainer has left it. Empty for a file that stands alone.
  std::vector<Warning> warnings;
  formats::FileVersions file_versions;
  std::map<std::string, Update> updates;            ///< By module.
  std::map<std::string, Replacement> replacements;  ///< By tensor.
  /// Whether a tied head follows all that is done to the embedding.
  bool keeps_ties = false;
};

}  // namespace loadstone::lora
