#pragma once

#include <string>
#include <vector>

#include "loadstone/convert.h"
#include "ops/convert/adapters.h"
#include "ops/convert/target.h"
#include "ops/job_warnings.h"
#include "schemes/encoder.h"

namespace loadstone::ops {

struct ConvertedView {
  Checkpoint view;
  std::string note{};                          ///< As `ConvertResult::note`.
  std::vector<schemes::PlannedTensor> plan{};  ///< Of the matrices that were quantised for GGUF.
};

/// To a type, or to a size.
inline bool quantizes(const ConvertOptions& options) { return options.quantize || options.size; }

/// The part of the options that `Checkpoint::quantize` takes, with `keep` for their globs.
QuantizeOptions quantize_options(const ConvertOptions& options, Selector keep);

/// The first of the steps.
Checkpoint merged_model(const ModelAndAdapters& inputs, const ConvertOptions& options);

/// Makes the lazy view that `convert` saves from the tensors that `pick_tensors` has left. It
/// applies the options from `lora` to `rename`, and changes the model's conventions if the target
/// calls for that. If the view is a component, `prefix` is what its names begin with for `keep`.
ConvertedView apply_steps(const ModelAndAdapters& inputs, const ConvertTarget& target,
                          const ConvertOptions& options, JobWarnings& warnings,
                          const std::string& prefix = {});

/// A `ConvertedView::note`.
std::string plain_tensors_note(std::string_view program, std::string_view why);

}  // namespace loadstone::ops
