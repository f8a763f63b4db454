#pragma once

#include <string>

#include "core/messages.h"
#include "engine/catalog.h"
#include "models/hyperparameters.h"

// What the two directions share.

namespace loadstone::ops {

/// Appends the tensor `index` of `catalog` under `name`, as `step` makes it.
inline void add_translated(engine::Entries& entries, const engine::Catalog& catalog,
                           std::size_t index, std::string name, const engine::StepPtr& step) {
  if (step != catalog.step(index)) return entries.add(std::move(name), step);
  TensorInfo info = catalog.info(index);
  info.name = std::move(name);
  entries.add(std::move(info), step);
}

/// Throws for a dtype that is unknown, and for rows that end inside a block.
inline engine::StepPtr whole_rows_of(const engine::Catalog& catalog, std::size_t index) {
  catalog.require_known(index);
  const engine::StepPtr& step = catalog.step(index);
  if (step->shape() != catalog.info(index).shape) fail_splits_blocks(step->dtype());
  return step;
}

}  // namespace loadstone::ops
