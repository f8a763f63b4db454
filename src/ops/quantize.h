#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "loadstone/checkpoint.h"
#include "schemes/encoder.h"

namespace loadstone::ops {

/// What a job knows and `QuantizeOptions` does not say. The last three are as in `EncoderRequest`.
struct QuantizeContext {
  /// If it is set, it says what each tensor is in place of the model, whose table may not have
  /// these names.
  schemes::TraitsByName traits_of{};
  std::string prefix{};
  std::uint64_t file_overhead = 0;
  unsigned threads = 0;
};

struct QuantizedView {
  Checkpoint view;
  std::vector<schemes::PlannedTensor> plan{};  ///< As `Encoder::plan`.
};

/// As `Checkpoint::quantize`, for one model.
QuantizedView quantized(const Checkpoint& checkpoint, std::string_view type,
                        const QuantizeOptions& options, const QuantizeContext& context);

/// Refuses the options that are for one model, and warns of the rules that match no tensor. Call it
/// on a checkpoint of components before each is quantised.
void check_quantizing_of_components(const Checkpoint& whole, const QuantizeOptions& options);

/// Throws unless `Checkpoint::quantize` takes this type.
void check_quantization_type(std::string_view type);

}  // namespace loadstone::ops
