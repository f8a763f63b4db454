#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <vector>

#include "engine/steps/step.h"
#include "loadstone/sharding.h"

namespace loadstone::engine {

/// `[start, end)` along an axis.
struct Interval {
  std::int64_t start = 0;
  std::int64_t end = 0;

  auto operator<=>(const Interval&) const = default;
};

/// What one rank gets of an axis: stretches in order, apart, and none of them empty.
using Portion = std::vector<Interval>;

/// How one axis is shared out among all the ranks.
class AxisDivision {
 public:
  /// Throws if the segments do not fit the length, or their heads the ranks.
  AxisDivision(std::int64_t length, std::vector<Segment> segments, int world_size);

  Portion portion_of(int rank) const;
  /// A position at which some rank's portion splits a block of this length, if there is one.
  std::optional<std::int64_t> cut_inside(std::int64_t block) const;

 private:
  struct Piece {
    Interval stretch;
    std::int64_t per_rank;  // The last ranks may get less.
    std::int64_t copies;    // So many neighbouring ranks get the same.
  };

  std::vector<Piece> pieces_;
};

/// The portion's stretches of `input`, side by side. It is `input` if they are the whole axis.
StepPtr portion_step(const StepPtr& input, std::size_t axis, const Portion& portion);

}  // namespace loadstone::engine
