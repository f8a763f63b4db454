#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "models/gguf/model_keys.h"

// How llama.cpp makes one result of a whole text: a vector, or the scores of a classifier.

namespace loadstone::models::gguf {

inline constexpr std::string_view kLabels = "classifier.output_labels";
/// A language model that ranks texts answers with one of these tokens.
inline constexpr std::array<std::string_view, 2> kRankingTokens{"yes", "no"};
/// The linear layers that follow the pooling, in order.
inline constexpr std::array<std::string_view, 2> kDenseModules{"dense_2", "dense_3"};

struct Pooling {
  enum class Type : std::uint8_t { None, Mean, First, Last, Rank };  // These are GGUF's numbers.

  Type type = Type::None;
  /// Whether the vector is scaled to length 1. llama.cpp's programs do so unless told otherwise,
  /// and Ollama goes by this.
  bool normalizes = true;
  std::vector<std::string> labels{};
};

Pooling read_pooling(const ModelKeys& file);
/// `dense_shapes` are those of the `kDenseModules`.
void write_pooling(const Pooling& pooling, const std::vector<Shape>& dense_shapes,
                   std::string_view architecture, Metadata& metadata);

/// Whether the classifier is only the rows of `kRankingTokens` in the model's head.
bool ranks_by_tokens(const Family& family, const Pooling& pooling);

}  // namespace loadstone::models::gguf
