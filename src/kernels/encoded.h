#pragma once

#include <cstdint>

namespace loadstone::kernels {

/// How quantising went. Unless it is `Done`, the output means nothing.
enum class Encoded : std::uint8_t {
  Done,
  NotFinite,  ///< The input holds NaN or Inf.
  TooLarge,   ///< A scale does not fit its dtype.
};

}  // namespace loadstone::kernels
