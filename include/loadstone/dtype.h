#pragma once

#include <complex>
#include <cstdint>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include "loadstone/cxx20.h"
#include "loadstone/export.h"

namespace loadstone {

/// An element type. The numbers never change; new types are added at the end.
enum class DType : std::uint16_t {  // NOLINT(performance-enum-size): room to grow.
  Unknown = 0,  ///< Named by a file but not known here: it lists, and cannot be loaded.
  Bool,
  U8,
  I8,
  U16,
  I16,
  U32,
  I32,
  U64,
  I64,
  F16,
  BF16,
  F32,
  F64,
  C64,
  C128,
  F8_E4M3,
  F8_E5M2,
  F8_E4M3FNUZ,
  F8_E5M2FNUZ,
  F8_E8M0,
  F6_E2M3,
  F6_E3M2,
  F4,
  // ggml's blocks, which hold their own scales.
  Q4_0,
  Q4_1,
  Q5_0,
  Q5_1,
  Q8_0,
  Q8_1,
  Q2_K,
  Q3_K,
  Q4_K,
  Q5_K,
  Q6_K,
  Q8_K,
  IQ1_S,
  IQ1_M,
  IQ2_XXS,
  IQ2_XS,
  IQ2_S,
  IQ3_XXS,
  IQ3_S,
  IQ4_NL,
  IQ4_XS,
  TQ1_0,
  TQ2_0,
  MXFP4,
  NVFP4,
  Q1_0,
};

enum class DTypeKind : std::uint8_t { Unknown, Bool, Unsigned, Signed, Float, Complex, Quantized };

/// One row of the dtype table. Values are stored in blocks; most blocks hold one value.
struct DTypeInfo {
  DType dtype = DType::Unknown;
  std::string_view name{};       ///< As safetensors and GGUF spell it: `BF16`.
  std::string_view long_name{};  ///< As numpy, ml_dtypes and torch spell it: `bfloat16`.
  DTypeKind kind = DTypeKind::Unknown;
  std::uint32_t block_elements = 1;
  std::uint32_t block_bytes = 0;
  std::uint32_t alignment = 1;
};

LOADSTONE_API const DTypeInfo& dtype_info(DType dtype);

/// Every known dtype, without `Unknown`.
LOADSTONE_API std::span<const DTypeInfo> dtypes();

/// Takes either name of a dtype in any letter case, and the usual aliases (`fp16`, `half`).
LOADSTONE_API DType parse_dtype(std::string_view name);

inline std::string_view to_string(DType dtype) { return dtype_info(dtype).name; }

/// Dimensions, outermost first. A scalar has none.
using Shape = std::vector<std::int64_t>;

/// Throws if a dimension is negative or the product overflows.
LOADSTONE_API std::int64_t element_count(const Shape& shape);

/// Throws as `element_count` does, and if the values do not fill whole blocks.
LOADSTONE_API std::uint64_t byte_count(DType dtype, const Shape& shape);

/// The dtype of a C++ type, or `Unknown`.
template <class T>
inline constexpr DType dtype_of = [] {
  using U = std::remove_cv_t<T>;
  if constexpr (std::is_same_v<U, bool>) return DType::Bool;
  if constexpr (std::is_same_v<U, float>) return DType::F32;
  if constexpr (std::is_same_v<U, double>) return DType::F64;
  if constexpr (std::is_same_v<U, std::complex<float>>) return DType::C64;
  if constexpr (std::is_same_v<U, std::complex<double>>) return DType::C128;
  if constexpr (std::is_integral_v<U>) {
    if (sizeof(U) == 1) return std::is_signed_v<U> ? DType::I8 : DType::U8;
    if (sizeof(U) == 2) return std::is_signed_v<U> ? DType::I16 : DType::U16;
    if (sizeof(U) == 4) return std::is_signed_v<U> ? DType::I32 : DType::U32;
    if (sizeof(U) == 8) return std::is_signed_v<U> ? DType::I64 : DType::U64;
  }
  return DType::Unknown;
}();

/// A C++ type that has a dtype.
template <class T>
concept Element = (dtype_of<T> != DType::Unknown);

}  // namespace loadstone
