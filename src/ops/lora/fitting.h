#pragma once

#include <map>
#include <optional>
#include <string>

#include "ops/lora/matching.h"
#include "ops/lora/update_steps.h"

// An adapter's changes, checked against the shapes of a model's tensors and turned to fit them.

namespace loadstone::lora {

/// A tensor that stands for `base + scale * left * right`, with its `lines` then given their
/// `lengths`. The steps are in their own dtypes.
struct Adapted {
  std::string source{};  ///< As in `Change`.
  StepPtr base{};
  bool is_replaced = false;
  StepPtr left{};   ///< [rows, rank], or null. A bias is one row.
  StepPtr right{};  ///< [rank, columns]
  double scale = 1;
  StepPtr lengths{};  ///< Or null.
  Lines lines = Lines::Rows;

  /// In F32, if there is an update.
  StepPtr merged() const;
  /// F32: what DoRA multiplies each line by.
  StepPtr length_factors() const;
};

struct FittedAdapter {
  std::map<std::string, Adapted> tensors;
  std::optional<std::int64_t> new_vocabulary_size;
};

/// `model` holds the matched tensors without scales beside them.
FittedAdapter fit_adapter(const Catalog& model, const AdapterContents& adapter,
                          const Matches& matches);

}  // namespace loadstone::lora
