#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "engine/catalog.h"
#include "formats/pytorch/mesh_cuts.h"
#include "loadstone/save_from_ranks.h"

// Who writes what, when many ranks save one checkpoint.

namespace loadstone::ops {

/// What a rank says of one of its tensors.
struct RankClaim {
  std::string name;
  DType dtype = DType::Unknown;
  Shape whole;
  formats::pytorch::HeldRanges held;
  bool is_distributed = false;
  std::string tied_to;  ///< The first of the rank's names for the same memory.
};

/// In the order of `tensors.local`. Throws if a local shape is not what its cuts make it.
std::vector<RankClaim> claims_of(const RankTensors& tensors, const std::string& place);

struct RankPlan {
  /// The whole tensors. Their steps give zeros, and are shared where the tensors are tied.
  engine::Entries wholes;
  /// For each rank, the indices of the claims that it writes. Of replicas, one rank writes each.
  std::vector<std::vector<std::size_t>> duties;
};

/// Throws unless the ranks agree on each tensor, and together hold all of it.
RankPlan plan_ranks(const std::vector<std::vector<RankClaim>>& claims, const std::string& place);

}  // namespace loadstone::ops
