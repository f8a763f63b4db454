#pragma once

#include <cstdint>
#include <vector>

#include "ops/lora/contents.h"

// Rearranges the factors of plain updates of matrices, and keeps what their products mean.

namespace loadstone::lora {

/// One expert's, from an update whose factors are stacks.
Update expert_of(const Update& stack, std::int64_t expert);
/// The reverse. The stack has the largest of their ranks, and the first one's scale. An expert with
/// a null `a` is left unchanged, and at least one has factors.
Update stack_of_experts(std::vector<Update> experts);

/// The update of the transposed matrix.
Update transposed_update(Update update);

/// For one of `parts` equal stretches of the outputs, which take turns row by row if `alternate`.
Update part_of_outputs(Update update, std::int64_t part, std::int64_t parts, bool alternate);
/// The reverse: one update for the outputs of them all. Only two may alternate. A part with a null
/// `a` is left unchanged, and is as long as the first that has factors.
Update fused_outputs(std::vector<Update> parts, bool alternate);

/// The same product at a rank that is no lower, and with this scale, which is not 0.
Update with_rank_and_scale(Update update, std::int64_t rank, double scale);

}  // namespace loadstone::lora
