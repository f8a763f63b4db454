#pragma once

#include <string_view>

#include "schemes/scheme.h"

namespace loadstone::schemes {

/// The step of codes that were moved from one layout into another, and still stand for the same
/// values.
class Repacked : public engine::DerivedStep {
 public:
  using DerivedStep::DerivedStep;

  /// The step, if these codes come from one and have at most been rearranged since. Else null.
  static const Repacked* behind(const engine::Step& codes) {
    for (const Step* step = &codes; step->dtype() == codes.dtype();) {
      if (const auto* found = dynamic_cast<const Repacked*>(step)) return found;
      if (step->inputs().empty()) break;
      step = step->inputs().front().get();
    }
    return nullptr;
  }

  /// The name of the layout that they had: `Q4_0`.
  virtual std::string_view former_type() const = 0;
};

}  // namespace loadstone::schemes
