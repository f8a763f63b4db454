#pragma once

#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "schemes/scheme.h"

// Finds quantised weights and their parts by name. Nothing else does.

namespace loadstone::schemes {

/// Finds the weights that stand beside their parts for the first time. It marks them all with their
/// scheme, and makes a `ScaledWeight` of each that can be decoded. Each view that gives tensors new
/// names or dtypes calls this.
///
/// A mark stays through later views, so that filtering or renaming the scales away cannot make a
/// weight look plain.
Checkpoint with_schemes_matched(const Checkpoint& checkpoint);

/// The same for a checkpoint that was just opened, with what else its files say of quantisation.
Checkpoint with_schemes_recognized(const Checkpoint& opened);

/// Marks the tensors of a lone shard whose parts are among `names_in_whole_set`, so that they are
/// not cast without them. Returns the parts that the shard lacks.
std::set<std::string> mark_weights_of_shard(std::span<TensorInfo> tensors,
                                            const std::vector<std::string>& names_in_whole_set);

/// The `ScaledWeight` of tensors that a module holds. `parts` has them under the names in `layout`.
StepPtr weight_of_parts(const std::string& name, const StepPtr& codes, const Scaling& layout,
                        const std::map<std::string, StepPtr>& parts);

}  // namespace loadstone::schemes
