#pragma once

#include <cstdint>

#include "kernels/conversion.h"

// What the host and the kernel in convert.cu agree on.

namespace loadstone::device::cuda {

inline constexpr const char* kConvertKernel = "loadstone_convert";

inline constexpr std::uint32_t kConvertThreads = 256;
/// The values of one block of threads. Their stored bytes are whole 16-byte words in every dtype.
inline constexpr std::uint32_t kBlockValues = kConvertThreads * kernels::kRunValues;
/// No dtype that is converted has more than two bytes for a value.
inline constexpr std::uint32_t kMostBlockInput = 2 * kBlockValues;

/// The kernel's argument. All its addresses are the device's.
struct ConvertLaunch {
  kernels::Conversion conversion;
  std::uint32_t input_bytes = 0;
  std::uint32_t block_input_bytes = 0;
  std::uint32_t* overflowed = nullptr;  ///< Set to 1 if a finite value becomes infinite.
};

/// convert.cu as a fat binary, or null in a build without nvcc. The build writes the definition.
extern const void* const kConvertImage;

}  // namespace loadstone::device::cuda
