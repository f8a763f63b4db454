#pragma once

#include <span>
#include <string_view>

namespace loadstone::fuzz {

struct Target {
  std::string_view name;  ///< Also of its folders in `seeds/` and `findings/`.
  /// Opens the input, and reads all that it holds. Gives whether it opened. Any exception is a bug.
  bool (*run)(std::string_view input);
};

std::span<const Target> targets();

}  // namespace loadstone::fuzz
