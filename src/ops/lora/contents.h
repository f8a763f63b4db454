#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/catalog.h"
#include "loadstone/adapter.h"

// An adapter in one form, whatever its layout. Its steps are in their stored dtypes.

namespace loadstone::lora {

using engine::Catalog;
using engine::StepPtr;

/// `scale * b * a`, in the orientation of a `Linear`, or of a stack of them for experts. A
/// convolution's `a` has its kernel's axes after the inputs.
struct Update {
  enum class Layer : std::uint8_t {
    Linear,
    FanInFanOut,  ///< The config says that the weight is stored [inputs, outputs].
    Embedding,    ///< Stored [inputs, outputs].
    Transposed,   ///< Stored so too, as the experts of some stacks are.
  };
  /// What DoRA has a magnitude for: outputs in PEFT, and stored rows in mlx-lm.
  enum class Lengths : std::uint8_t { OfOutputs, OfStoredRows, OfInputs };

  StepPtr a{};  ///< [rank, inputs]
  StepPtr b{};  ///< [outputs, rank]
  double scale = 1;
  Layer layer = Layer::Linear;
  StepPtr magnitudes{};  ///< DoRA's, or null.
  Lengths lengths = Lengths::OfOutputs;
  StepPtr bias{};  ///< PEFT's `lora_B.bias`, or null.

  /// Of an update that is no stack.
  std::int64_t rank() const { return a->shape().front(); }
};

/// An update of one of PEFT's `target_parameters`. Its tensors are named for a module, and only the
/// model's shapes tell which of that module's parameters they belong to.
struct ParameterUpdate {
  struct Choice {
    std::string tensor;
    std::int64_t rank = 0;
    double scale = 1;
  };

  std::string module;
  StepPtr a;  ///< [experts * rank, inputs], expert by expert.
  StepPtr b;  ///< [outputs, rank * experts], with the experts innermost.
  std::vector<Choice> choices;
};

/// Rows that take the place of some of a matrix's: PEFT's `trainable_token_indices`.
struct TrainedRows {
  StepPtr values{};
  std::vector<std::int64_t> indices{};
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
  static double strength_of(const Adapter& adapter) { return adapter.strength_; }
  static Adapter adapter(std::shared_ptr<const AdapterContents> contents) {
    return Adapter(std::move(contents));
  }

  std::string layout;
  std::string place;  ///< What messages call it.
  io::Place folder;   ///< Where a trainer has left it. Empty for a file that stands alone.
  std::vector<Warning> warnings;
  std::vector<std::shared_ptr<const Source>> sources;
  formats::FileVersions file_versions;
  std::map<std::string, Update> updates;            ///< By module.
  std::map<std::string, Replacement> replacements;  ///< By tensor.
  std::map<std::string, StepPtr> differences;       ///< By tensor: whole values to add to it.
  std::map<std::string, TrainedRows> trained_rows;  ///< By tensor.
  std::vector<ParameterUpdate> parameter_updates;
  /// PEFT before 0.19 takes the rows of every stack of experts for its inputs.
  bool transposes_stacks = false;
  std::string gguf_architecture;  ///< Set only if the names and the values are llama.cpp's.
  /// Whether the modules are spelled as in the LoRAs of diffusion models: see diffusion_names.h.
  bool has_diffusion_names = false;
  bool classifies_texts = false;  ///< It was trained with a head that scores a whole text.
  /// Whether a tied head follows all that is done to the embedding.
  bool keeps_ties = false;
};

}  // namespace loadstone::lora
