#pragma once

#include <functional>
#include <nlohmann/json.hpp>
#include <vector>

#include "loadstone/save_from_ranks.h"

namespace loadstone::ops {

using RankMessage = nlohmann::json;

/// One round of a job that many ranks do together. Every rank runs `work`. Rank 0 then runs
/// `decide` on all the reports, and each rank gets its own of the answers.
///
/// If either throws anywhere, or a rank is lost, it throws on every rank that is left. Each rank
/// talks to rank 0 alone, so none waits for a neighbour that has given up.
RankMessage run_round(
    const RankGroup& ranks, const std::function<RankMessage()>& work,
    const std::function<std::vector<RankMessage>(std::vector<RankMessage>)>& decide);

}  // namespace loadstone::ops
