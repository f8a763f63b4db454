#pragma once

#include <string_view>
#include <vector>

#include "formats/settings.h"

// The steps of a stage of `tokenizer.json`: its normaliser, pre-tokenizer or post-processor.

namespace loadstone::models::tokenizer {

inline bool is_step(const formats::Settings& step, std::string_view type) {
  return step["type"].text() == type;
}

[[noreturn]] inline void refuse_step(const formats::Settings& step) {
  step.refuse("and llama.cpp takes no such step", ErrorCode::Unsupported);
}

/// The steps of a `Sequence` with its list under `key`, or the one step, or none.
inline std::vector<formats::Settings> steps_of(const formats::Settings& stage,
                                               std::string_view key) {
  if (!stage.is_set()) return {};
  if (!is_step(stage, "Sequence")) return {stage};
  std::vector<formats::Settings> all;
  for (const formats::Settings& item : stage[key].items()) {
    for (formats::Settings& step : steps_of(item, key)) all.push_back(std::move(step));
  }
  return all;
}

}  // namespace loadstone::models::tokenizer
