#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "loadstone/tensor.h"

namespace loadstone::models {

/// Gives the size that a key stands for.
using SizeOfKey = std::function<std::int64_t(std::string_view key)>;

/// Works out a formula: keys and whole numbers, joined by `+`, `-`, `*` and `/` with a space on
/// each side. The last two come first. A result that no tensor could have stays that large, and
/// does not overflow.
std::int64_t evaluate(std::string_view formula, const SizeOfKey& size_of);

/// Works out formulas that have commas between. `any` gives `kAnyLength`.
Shape evaluate_shape(std::string_view formulas, const SizeOfKey& size_of);

}  // namespace loadstone::models
