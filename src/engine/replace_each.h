#pragma once

#include <functional>

#include "engine/catalog.h"

// For the views that replace chosen tensors one for one, such as slices and casts.

namespace loadstone::engine {

struct NewTensor {
  StepPtr step;
  Shape shape;  ///< The step's own, unless rows of a packed dtype end inside a block.
};

/// Replaces the entries that `which` picks by `replace(info, step)`. Tied tensors stay tied.
Entries replace_each(const Catalog& catalog, const Selector& which,
                     const std::function<NewTensor(const TensorInfo&, const StepPtr&)>& replace);

/// Throws for a name or a glob that matches nothing.
void require_match(const Catalog& catalog, const Selector& which);

}  // namespace loadstone::engine
