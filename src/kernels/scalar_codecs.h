#pragma once

#include <array>
#include <cstddef>
#include <span>

#include "kernels/float_format.h"
#include "loadstone/dtype.h"

namespace loadstone::kernels {

/// How the bytes of one dtype become `Number`s, and back. Neither direction needs alignment.
struct ScalarCodec {
  /// `numbers` covers whole blocks. Null for a dtype that is not real.
  void (*decode)(const std::byte* in, std::span<Number> numbers) = nullptr;
  /// Returns and throws as a `CastKernel` does. Null for a dtype that is only ever decoded.
  bool (*encode)(std::span<const Number> numbers, std::byte* out) = nullptr;
};

inline constexpr std::size_t kDTypeCount = static_cast<std::size_t>(DType::F4) + 1;

/// Indexed by dtype.
extern const std::array<ScalarCodec, kDTypeCount> kScalarCodecs;

}  // namespace loadstone::kernels
