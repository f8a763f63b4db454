#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "schemes/encoder.h"

// The names that llama-quantize takes, and the dtype that each gives to each matrix.

namespace loadstone::schemes {

struct Mix {
  /// When the rules apply that give some matrices another dtype than the main one.
  enum class Rules : std::uint8_t { Always, WithImportance, Never };

  std::string_view name;
  DType main;
  std::uint32_t file_type;  ///< llama.cpp's number for it.
  Rules rules = Rules::Always;
  std::string_view alias{};
};

/// Of those with one main dtype, the usual one comes first.
std::span<const Mix> all_mixes();

/// The usual mix whose main dtype this is. Null for a dtype that is not written.
const Mix* mix_mainly_of(DType dtype);

/// The name of the mix that has this number in llama.cpp, even one that is not written here.
std::optional<std::string_view> name_of_file_type(std::uint32_t file_type);

struct DTypeChoice {
  DType wanted;
  DType fitting;  ///< Another, if the rows do not divide into the blocks of `wanted`.
};

/// `has_importance` says whether the model has an importance matrix, even one that lacks this
/// tensor.
DTypeChoice dtype_in_mix(const Mix& mix, const TensorInfo& matrix, const WeightTraits& traits,
                         const ModelTraits& model, bool has_importance);

/// Rows that do not divide into blocks of 256 get blocks of 32 with no fewer bits, or else F16.
DType dtype_that_fits(DType dtype, const Shape& shape);

/// Whether the matrix makes the logits: it is the head, or the embedding of a model that has none.
bool serves_as_head(const WeightTraits& traits, const ModelTraits& model);

/// Whether llama-quantize refuses to give such a matrix this dtype without its importance. `mix`
/// may be null.
bool needs_importance(DType dtype, WeightClass kind, const Mix* mix);

}  // namespace loadstone::schemes
