#pragma once

#include <functional>
#include <vector>

#include "engine/catalog.h"

// Takes a checkpoint of components apart, and puts it together again. formats/components.h says
// what a component is.

namespace loadstone::engine {

/// Whether the checkpoint has components, and every tensor is in one of them.
bool consists_of_components(const Checkpoint& checkpoint);

/// For each of `Description::components`, a view with its own names, config and metadata. A view is
/// empty if none of its tensors are left. Throws, naming them, for tensors that are in no
/// component.
std::vector<Checkpoint> split_components(const Checkpoint& whole);

/// Replaces each component that has tensors by the view that `change` makes of it.
Checkpoint change_components(
    const Checkpoint& whole,
    const std::function<Checkpoint(const Checkpoint&, const formats::Component&)>& change);

/// Picks those of a component's tensors that `in_whole` picks by the names with `prefix`.
Selector under_prefix(std::string prefix, Selector in_whole);

}  // namespace loadstone::engine
