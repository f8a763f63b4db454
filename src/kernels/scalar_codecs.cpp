#include "kernels/scalar_codecs.h"

#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <numeric>
#include <string>
#include <utility>

#include "core/messages.h"

namespace loadstone::kernels {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are little-endian");

/// Values narrower than a byte are packed from the lowest bit up, in the fewest whole bytes.
template <const FloatFormat& format>
void decode_floats(const std::byte* in, std::span<Number> numbers) {
  constexpr int kBlockBits = std::lcm(format.bits(), 8);
  for (auto number = numbers.begin(); number != numbers.end(); in += kBlockBits / 8) {
    std::uint64_t block = 0;
    std::memcpy(&block, in, kBlockBits / 8);
    for (int bit = 0; bit < kBlockBits; bit += format.bits()) {
      *number++ = decode_float<format>(block >> bit);
    }
  }
}

/// With two `parts`, each number is followed by an imaginary part of zero.
template <const FloatFormat& format, int parts = 1>
bool encode_floats(std::span<const Number> numbers, std::byte* out) {
  constexpr int kBytes = format.bits() / 8;
  bool overflowed = false;
  for (const Number& number : numbers) {
    const std::uint64_t code = encode_float<format>(number, overflowed);
    std::memcpy(out, &code, kBytes);
    if constexpr (parts == 2) std::memset(out + kBytes, 0, kBytes);
    out += parts * kBytes;
  }
  return overflowed;
}

template <class T>
void decode_integers(const std::byte* in, std::span<Number> numbers) {
  for (Number& number : numbers) {
    T value;
    std::memcpy(&value, in, sizeof(T));
    in += sizeof(T);
    const bool negative = std::cmp_less(value, 0);
    const auto wrapped = static_cast<std::uint64_t>(+value);
    number = {negative ? -wrapped : wrapped, 0, negative, Number::Kind::Finite};
  }
}

std::string to_text(const Number& number) {
  if (number.kind == Number::Kind::Nan) return "NaN";
  const std::string sign = number.negative ? "-" : "";
  if (number.kind == Number::Kind::Infinite) return sign + "Inf";
  if (number.exponent == 0) return sign + std::to_string(number.significand);
  return sign +
         fmt::format("{}", std::ldexp(static_cast<double>(number.significand), number.exponent));
}

[[noreturn]] void fail_out_of_range(const Number& number, DType dtype, std::int64_t min,
                                    std::uint64_t max) {
  fail(ErrorCode::ValueOutOfRange, "the value {} does not fit {}, which holds {} to {}",
       to_text(number), to_string(dtype), min, max);
}

/// Drops the fraction. Throws unless the rest is from `min` to `max`.
inline std::uint64_t truncate(const Number& number, DType dtype, std::int64_t min,
                              std::uint64_t max) {
  std::uint64_t magnitude = number.significand;
  bool fits = number.kind == Number::Kind::Finite;
  if (number.exponent < 0) {
    magnitude = number.exponent > -64 ? magnitude >> -number.exponent : 0;
  } else if (number.exponent > 0) {
    fits = fits && number.exponent <= std::countl_zero(magnitude);
    magnitude <<= number.exponent % 64;
  }
  if (!fits || magnitude > (number.negative ? -static_cast<std::uint64_t>(min) : max)) {
    fail_out_of_range(number, dtype, min, max);
  }
  return number.negative ? -magnitude : magnitude;
}

template <class T>
bool encode_integers(std::span<const Number> numbers, std::byte* out) {
  using Limits = std::numeric_limits<T>;
  for (const Number& number : numbers) {
    const auto value = static_cast<T>(truncate(number, dtype_of<T>, Limits::min(), Limits::max()));
    std::memcpy(out, &value, sizeof(T));
    out += sizeof(T);
  }
  return false;
}

void decode_bools(const std::byte* in, std::span<Number> numbers) {
  for (Number& number : numbers) {
    number = {*in++ == std::byte{0} ? 0U : 1U, 0, false, Number::Kind::Finite};
  }
}

bool encode_bools(std::span<const Number> numbers, std::byte* out) {
  for (const Number& number : numbers) {
    *out++ = static_cast<std::byte>(number.kind != Number::Kind::Finite || number.significand != 0);
  }
  return false;
}

template <class T>
constexpr ScalarCodec kIntegers{decode_integers<T>, encode_integers<T>};

template <const FloatFormat& format>
constexpr ScalarCodec kFloats{decode_floats<format>, encode_floats<format>};

constexpr ScalarCodec codec_of(DType dtype) {
  // clang-format off
  switch (dtype) {
    case DType::Bool:        return {decode_bools, encode_bools};
    case DType::U8:          return kIntegers<std::uint8_t>;
    case DType::I8:          return kIntegers<std::int8_t>;
    case DType::U16:         return kIntegers<std::uint16_t>;
    case DType::I16:         return kIntegers<std::int16_t>;
    case DType::U32:         return kIntegers<std::uint32_t>;
    case DType::I32:         return kIntegers<std::int32_t>;
    case DType::U64:         return kIntegers<std::uint64_t>;
    case DType::I64:         return kIntegers<std::int64_t>;
    case DType::F16:         return kFloats<kF16>;
    case DType::BF16:        return kFloats<kBF16>;
    case DType::F32:         return kFloats<kF32>;
    case DType::F64:         return kFloats<kF64>;
    case DType::C64:         return {.encode = encode_floats<kF32, 2>};
    case DType::C128:        return {.encode = encode_floats<kF64, 2>};
    case DType::F8_E4M3:     return kFloats<kE4M3>;
    case DType::F8_E5M2:     return kFloats<kE5M2>;
    case DType::F8_E4M3FNUZ: return kFloats<kE4M3Fnuz>;
    case DType::F8_E5M2FNUZ: return kFloats<kE5M2Fnuz>;
    case DType::F8_E8M0:     return kFloats<kE8M0>;
    case DType::F6_E2M3:     return {.decode = decode_floats<kE2M3>};
    case DType::F6_E3M2:     return {.decode = decode_floats<kE3M2>};
    case DType::F4:          return {.decode = decode_floats<kE2M1>};
    default:                 return {};
  }
  // clang-format on
}

}  // namespace

constinit const std::array<ScalarCodec, kDTypeCount> kScalarCodecs = [] {
  std::array<ScalarCodec, kDTypeCount> codecs;
  for (std::size_t i = 0; i < kDTypeCount; ++i) codecs[i] = codec_of(static_cast<DType>(i));
  return codecs;
}();

}  // namespace loadstone::kernels
