#pragma once

#include <span>
#include <string>
#include <vector>

#include "schemes/scheme.h"

// What says that a model is quantised, beside its weights and its config: marker tensors, the
// scales of a quantised cache of keys and values, and metadata. These go with the weights.

namespace loadstone::schemes {

/// Globs of the tensors that a quantised model may have for its cache of keys and values.
const std::vector<std::string>& cache_scale_globs();

/// The decoded names of the weights that a cast has decoded, or given their true shape. `cast` has
/// the catalog's entries, cast.
std::vector<std::string> decoded_names(const Catalog& catalog, const engine::Entries& cast);

/// If no weight in `entries` has scales, moves the names of the markers from there to `removed`.
void remove_markers(const Catalog& catalog, engine::Entries& entries,
                    std::vector<std::string>& removed);

/// The view of these entries, whose metadata no longer calls the decoded weights quantised.
Checkpoint view_without_marks(const Catalog& catalog, engine::Entries entries,
                              std::span<const std::string> decoded);

}  // namespace loadstone::schemes
