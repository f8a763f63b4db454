#include "loadstone/dtype.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "core/arithmetic.h"
#include "core/box.h"
#include "core/messages.h"
#include "core/strings.h"
#include "loadstone/display.h"
#include "loadstone/text.h"

namespace loadstone {
namespace {

using Kind = DTypeKind;

constexpr auto kTable = std::to_array<DTypeInfo>({
    {DType::Unknown, "unknown", "unknown", Kind::Unknown, 1, 0, 1},
    {DType::Bool, "BOOL", "bool", Kind::Bool, 1, 1, 1},
    {DType::U8, "U8", "uint8", Kind::Unsigned, 1, 1, 1},
    {DType::I8, "I8", "int8", Kind::Signed, 1, 1, 1},
    {DType::U16, "U16", "uint16", Kind::Unsigned, 1, 2, 2},
    {DType::I16, "I16", "int16", Kind::Signed, 1, 2, 2},
    {DType::U32, "U32", "uint32", Kind::Unsigned, 1, 4, 4},
    {DType::I32, "I32", "int32", Kind::Signed, 1, 4, 4},
    {DType::U64, "U64", "uint64", Kind::Unsigned, 1, 8, 8},
    {DType::I64, "I64", "int64", Kind::Signed, 1, 8, 8},
    {DType::F16, "F16", "float16", Kind::Float, 1, 2, 2},
    {DType::BF16, "BF16", "bfloat16", Kind::Float, 1, 2, 2},
    {DType::F32, "F32", "float32", Kind::Float, 1, 4, 4},
    {DType::F64, "F64", "float64", Kind::Float, 1, 8, 8},
    {DType::C64, "C64", "complex64", Kind::Complex, 1, 8, 8},
    {DType::C128, "C128", "complex128", Kind::Complex, 1, 16, 16},
    {DType::F8_E4M3, "F8_E4M3", "float8_e4m3fn", Kind::Float, 1, 1, 1},
    {DType::F8_E5M2, "F8_E5M2", "float8_e5m2", Kind::Float, 1, 1, 1},
    {DType::F8_E4M3FNUZ, "F8_E4M3FNUZ", "float8_e4m3fnuz", Kind::Float, 1, 1, 1},
    {DType::F8_E5M2FNUZ, "F8_E5M2FNUZ", "float8_e5m2fnuz", Kind::Float, 1, 1, 1},
    {DType::F8_E8M0, "F8_E8M0", "float8_e8m0fnu", Kind::Float, 1, 1, 1},
    {DType::F6_E2M3, "F6_E2M3", "float6_e2m3fn", Kind::Float, 4, 3, 1},
    {DType::F6_E3M2, "F6_E3M2", "float6_e3m2fn", Kind::Float, 4, 3, 1},
    {DType::F4, "F4", "float4_e2m1fn", Kind::Float, 2, 1, 1},
    {DType::Q4_0, "Q4_0", "q4_0", Kind::Quantized, 32, 18, 2},
    {DType::Q4_1, "Q4_1", "q4_1", Kind::Quantized, 32, 20, 2},
    {DType::Q5_0, "Q5_0", "q5_0", Kind::Quantized, 32, 22, 2},
    {DType::Q5_1, "Q5_1", "q5_1", Kind::Quantized, 32, 24, 2},
    {DType::Q8_0, "Q8_0", "q8_0", Kind::Quantized, 32, 34, 2},
    {DType::Q8_1, "Q8_1", "q8_1", Kind::Quantized, 32, 36, 2},
    {DType::Q2_K, "Q2_K", "q2_k", Kind::Quantized, 256, 84, 2},
    {DType::Q3_K, "Q3_K", "q3_k", Kind::Quantized, 256, 110, 2},
    {DType::Q4_K, "Q4_K", "q4_k", Kind::Quantized, 256, 144, 2},
    {DType::Q5_K, "Q5_K", "q5_k", Kind::Quantized, 256, 176, 2},
    {DType::Q6_K, "Q6_K", "q6_k", Kind::Quantized, 256, 210, 2},
    {DType::Q8_K, "Q8_K", "q8_k", Kind::Quantized, 256, 292, 4},
    {DType::IQ1_S, "IQ1_S", "iq1_s", Kind::Quantized, 256, 50, 2},
    {DType::IQ1_M, "IQ1_M", "iq1_m", Kind::Quantized, 256, 56, 2},
    {DType::IQ2_XXS, "IQ2_XXS", "iq2_xxs", Kind::Quantized, 256, 66, 2},
    {DType::IQ2_XS, "IQ2_XS", "iq2_xs", Kind::Quantized, 256, 74, 2},
    {DType::IQ2_S, "IQ2_S", "iq2_s", Kind::Quantized, 256, 82, 2},
    {DType::IQ3_XXS, "IQ3_XXS", "iq3_xxs", Kind::Quantized, 256, 98, 2},
    {DType::IQ3_S, "IQ3_S", "iq3_s", Kind::Quantized, 256, 110, 2},
    {DType::IQ4_NL, "IQ4_NL", "iq4_nl", Kind::Quantized, 32, 18, 2},
    {DType::IQ4_XS, "IQ4_XS", "iq4_xs", Kind::Quantized, 256, 136, 2},
    {DType::TQ1_0, "TQ1_0", "tq1_0", Kind::Quantized, 256, 54, 2},
    {DType::TQ2_0, "TQ2_0", "tq2_0", Kind::Quantized, 256, 66, 2},
    {DType::MXFP4, "MXFP4", "mxfp4", Kind::Quantized, 32, 17, 1},
    {DType::NVFP4, "NVFP4", "nvfp4", Kind::Quantized, 64, 36, 1},
    {DType::Q1_0, "Q1_0", "q1_0", Kind::Quantized, 128, 18, 2},
});

static_assert(std::ranges::all_of(kTable,
                                  [](const DTypeInfo& row) {
                                    return &row == &kTable.at(static_cast<std::size_t>(row.dtype));
                                  }),
              "a dtype's number is its row");

static_assert(std::ranges::max(kTable, {}, &DTypeInfo::block_elements).block_elements ==
              kMostBlockElements);

constexpr auto kAliases = std::to_array<std::pair<std::string_view, DType>>({
    {"fp16", DType::F16},
    {"half", DType::F16},
    {"fp32", DType::F32},
    {"float", DType::F32},
    {"fp64", DType::F64},
    {"double", DType::F64},
    {"fp8", DType::F8_E4M3},
    {"fp8_e4m3", DType::F8_E4M3},
    {"f8_e4m3fn", DType::F8_E4M3},
    {"fp8_e5m2", DType::F8_E5M2},
    {"fp4", DType::F4},
    {"float4_e2m1fn_x2", DType::F4},
});

}  // namespace

const DTypeInfo& dtype_info(DType dtype) {
  const auto row = static_cast<std::size_t>(dtype);
  return kTable[row < kTable.size() ? row : 0];
}

std::span<const DTypeInfo> dtypes() { return std::span(kTable).subspan(1); }

DType parse_dtype(std::string_view name) {
  const std::string lower = to_lower(name);
  for (const DTypeInfo& row : dtypes()) {
    if (lower == row.long_name || lower == to_lower(row.name)) return row.dtype;
  }
  for (const auto& [alias, dtype] : kAliases) {
    if (lower == alias) return dtype;
  }
  std::vector<std::string_view> known;
  for (const DTypeInfo& row : dtypes()) known.push_back(row.name);
  std::vector<std::string_view> long_names;
  for (const DTypeInfo& row : dtypes()) long_names.push_back(row.long_name);
  fail(ErrorCode::InvalidArgument, "unknown dtype {}{}", in_quotes(name),
       detail::among_choices(name, "dtypes", known, long_names));
}

std::int64_t element_count(const Shape& shape) {
  // Zeros are left out of the check, so that strides and bit counts cannot overflow either.
  constexpr std::int64_t kMost = std::int64_t{1} << 58;
  std::int64_t product = 1;
  bool has_zero = false;
  for (const std::int64_t dimension : shape) {
    if (dimension < 0) {
      fail(ErrorCode::InvalidArgument, "shape {} has a negative dimension", to_string(shape));
    }
    has_zero |= dimension == 0;
    if (dimension == 0) continue;
    if (saturated(product, dimension) > kMost) {
      fail(ErrorCode::InvalidArgument, "the size of shape {} overflows", to_string(shape));
    }
    product *= dimension;
  }
  return has_zero ? 0 : product;
}

std::uint64_t byte_count(DType dtype, const Shape& shape) {
  const DTypeInfo& info = dtype_info(dtype);
  if (info.kind == Kind::Unknown) fail(ErrorCode::InvalidArgument, "the dtype is unknown");
  const auto elements = static_cast<std::uint64_t>(element_count(shape));
  if (info.block_elements == 1) return elements * info.block_bytes;
  if (elements % info.block_elements != 0) {
    fail(ErrorCode::InvalidArgument, "shape {} does not fill whole bytes: {} packs {} values in {}",
         to_string(shape), info.name, info.block_elements, info.block_bytes);
  }
  return elements / info.block_elements * info.block_bytes;
}

}  // namespace loadstone
