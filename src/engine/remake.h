#pragma once

#include <functional>

#include "engine/catalog.h"

// What the views share that make tensors anew.

namespace loadstone::engine {

/// Of the tensor that `step` makes.
TensorInfo info_of(std::string name, const Step& step, std::string_view scheme = {});
void add_made(Entries& entries, std::string name, const StepPtr& step,
              std::string_view scheme = {});

struct Remade {
  StepPtr step;
  Shape shape;
};

/// Replaces the entries that `which` picks by `remake(info, step)`. Tied tensors stay tied.
Entries remake_each(const Catalog& catalog, const Selector& which,
                    const std::function<Remade(const TensorInfo&, const StepPtr&)>& remake);

/// Throws for a name or a glob that matches nothing.
void require_match(const Catalog& catalog, const Selector& which);

}  // namespace loadstone::engine
