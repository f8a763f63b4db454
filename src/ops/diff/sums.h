#pragma once

#include <cstdint>
#include <map>
#include <utility>

#include "loadstone/diff.h"
#include "models/roles.h"
#include "ops/values/comparison.h"

namespace loadstone::ops {

/// Adds up what `diff` finds, for each role in each layer.
class DiffSums {
 public:
  void add(models::RoleAndLayer place, const Comparison& found);
  /// Fills in the result's sums.
  void finish(const models::Roles& roles, DiffResult& result) const;

 private:
  struct Sum {
    std::uint64_t tensors = 0;
    Norms norms{};

    void add(const Sum& more) {
      tensors += more.tensors;
      norms.append(more.norms);
    }
  };

  std::map<std::pair<std::uint32_t, int>, Sum> by_role_and_layer_;
  Sum changed_;
};

}  // namespace loadstone::ops
