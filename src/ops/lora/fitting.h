#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "ops/lora/matching.h"
#include "ops/lora/update_steps.h"

// An adapter's changes, checked against the shapes of a model's tensors and turned to fit them.

namespace loadstone::lora {

/// Adds `scale * left * right` to a matrix, whose `lines` then get their `lengths`. The steps are
/// in their own dtypes.
struct Term {
  StepPtr left{};   ///< [rows, rank]. A bias is one row.
  StepPtr right{};  ///< [rank, columns]. A convolution's columns are all its axes but the first.
  double scale = 1;
  StepPtr lengths{};  ///< Or null.
  Lines lines = Lines::Rows;
  bool is_transposed = false;  ///< The matrix has a row for each input.

  /// F32: what DoRA multiplies each line by, when this term alone is added to `matrix`.
  StepPtr length_factors(const StepPtr& matrix) const;
};

/// A tensor that stands for `base` with its terms added in turn.
struct Adapted {
  std::string source{};  ///< As in `Change`.
  StepPtr base{};
  bool is_replaced = false;                  ///< Whether `base` has values of an adapter.
  std::map<int, std::vector<Term>> terms{};  ///< By expert, or under -1 if it is no stack.

  /// In F32, if there are terms.
  StepPtr merged() const;
};

struct FittedAdapter {
  std::map<std::string, Adapted> tensors;
  std::optional<std::int64_t> new_vocabulary_size;
};

/// `model` holds the matched tensors without scales beside them.
FittedAdapter fit_adapters(const Catalog& model, const Matches& matches);

}  // namespace loadstone::lora
