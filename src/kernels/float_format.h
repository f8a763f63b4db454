#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace loadstone::kernels {

/// Which codes of a floating-point format are not numbers.
enum class Specials : std::uint8_t {
  Ieee,               ///< The largest exponent is Inf or NaN.
  NanIsAllOnes,       ///< No Inf. The largest magnitude is NaN.
  NanIsNegativeZero,  ///< No Inf, and one zero.
  None,
};

/// A binary floating-point format: a sign, an exponent and a mantissa, from the top bit down.
struct FloatFormat {
  int exponent_bits;
  int mantissa_bits;
  int bias;
  Specials specials;

  /// A format without a mantissa holds only powers of two: no sign, no zero and no subnormals.
  constexpr bool is_scale() const { return mantissa_bits == 0; }
  constexpr int bits() const { return (is_scale() ? 0 : 1) + exponent_bits + mantissa_bits; }
  /// The exponent of the smallest normal value.
  constexpr int min_exponent() const { return (is_scale() ? 0 : 1) - bias; }

  constexpr std::uint64_t mantissa_mask() const { return (std::uint64_t{1} << mantissa_bits) - 1; }
  constexpr std::uint64_t magnitude_mask() const {
    return (std::uint64_t{1} << (exponent_bits + mantissa_bits)) - 1;
  }
  constexpr std::uint64_t sign_bit() const { return is_scale() ? 0 : magnitude_mask() + 1; }

  /// The code of the largest finite value. The next code is what overflow gives: Inf or NaN.
  constexpr std::uint64_t max_finite() const {
    if (specials == Specials::Ieee) return magnitude_mask() - mantissa_mask() - 1;
    return magnitude_mask() - (specials == Specials::NanIsAllOnes ? 1 : 0);
  }
};

inline constexpr FloatFormat kF64{11, 52, 1023, Specials::Ieee};
inline constexpr FloatFormat kF32{8, 23, 127, Specials::Ieee};
inline constexpr FloatFormat kF16{5, 10, 15, Specials::Ieee};
inline constexpr FloatFormat kBF16{8, 7, 127, Specials::Ieee};
inline constexpr FloatFormat kE4M3{4, 3, 7, Specials::NanIsAllOnes};
inline constexpr FloatFormat kE5M2{5, 2, 15, Specials::Ieee};
inline constexpr FloatFormat kE4M3Fnuz{4, 3, 8, Specials::NanIsNegativeZero};
inline constexpr FloatFormat kE5M2Fnuz{5, 2, 16, Specials::NanIsNegativeZero};
inline constexpr FloatFormat kE8M0{8, 0, 127, Specials::NanIsAllOnes};
inline constexpr FloatFormat kE2M3{2, 3, 1, Specials::None};
inline constexpr FloatFormat kE3M2{3, 2, 3, Specials::None};
inline constexpr FloatFormat kE2M1{2, 1, 1, Specials::None};

/// Any value of any real dtype, exactly, so that a cast through it rounds once. It is made of
/// integers, so the thread's rounding mode and flush-to-zero setting cannot touch it.
struct Number {
  enum class Kind : std::uint8_t { Finite, Infinite, Nan };

  std::uint64_t significand;  ///< For a NaN, the payload, starting at the top bit.
  int exponent;               ///< The magnitude is `significand * 2^exponent`.
  bool negative;
  Kind kind;
};

template <const FloatFormat& format>
constexpr Number decode_float(std::uint64_t code) {
  using enum Number::Kind;
  const bool negative = (code & format.sign_bit()) != 0;
  const std::uint64_t magnitude = code & format.magnitude_mask();
  const std::uint64_t mantissa = code & format.mantissa_mask();

  if (format.specials == Specials::NanIsNegativeZero && code == format.sign_bit()) {
    return {0, 0, false, Nan};
  }
  if (magnitude > format.max_finite()) {
    if (format.specials != Specials::Ieee) return {0, 0, negative, Nan};
    return {std::rotr(mantissa, format.mantissa_bits), 0, negative, mantissa == 0 ? Infinite : Nan};
  }
  const int exponent = static_cast<int>(magnitude >> format.mantissa_bits) - format.bias;
  const std::uint64_t leading_one{exponent >= format.min_exponent()};
  return {leading_one << format.mantissa_bits | mantissa,
          std::max(exponent, format.min_exponent()) - format.mantissa_bits, negative, Finite};
}

/// `value / 2^shift`, to the nearest integer and ties to even. `shift` is positive.
constexpr std::uint64_t shift_right_rounding(std::uint64_t value, int shift) {
  if (shift > 64) return 0;
  constexpr std::uint64_t kHalf = std::uint64_t{1} << 63;
  const std::uint64_t kept = value >> (shift - 1) >> 1;
  const std::uint64_t dropped = value << (64 - shift);
  return kept + (dropped > kHalf - (kept & 1) ? 1 : 0);
}

/// The code nearest to a finite number's magnitude; above `max_finite` if the format has none.
template <const FloatFormat& format>
constexpr std::uint64_t round_magnitude(const Number& number) {
  if (format.is_scale() && (number.negative || number.significand == 0)) {
    return format.max_finite() + 1;
  }
  if (number.significand == 0) return 0;
  const int zeros = std::countl_zero(number.significand);
  const int above_min = number.exponent + 63 - zeros - format.min_exponent();
  if (format.is_scale() && above_min < 0) return 0;

  const std::uint64_t rounded = shift_right_rounding(
      number.significand << zeros, 63 - format.mantissa_bits + std::max(-above_min, 0));
  // The leading one, and any carry from rounding, add themselves to the exponent.
  const auto exponent = static_cast<std::uint64_t>(std::max(above_min, 0));
  return (exponent << format.mantissa_bits) + rounded - (format.is_scale() ? 1 : 0);
}

/// Sets `overflowed` if a finite number becomes Inf or NaN. A NaN comes out quiet, with as much of
/// its sign and payload as the format has room for.
template <const FloatFormat& format>
constexpr std::uint64_t encode_float(const Number& number, bool& overflowed) {
  static_assert(format.specials != Specials::None, "the format has no code for overflow");
  std::uint64_t magnitude = format.max_finite() + 1;
  if (number.kind == Number::Kind::Finite) {
    magnitude = std::min(magnitude, round_magnitude<format>(number));
    overflowed |= magnitude > format.max_finite();
  } else if constexpr (format.specials == Specials::Ieee) {
    constexpr std::uint64_t kQuiet = std::uint64_t{1} << 63;
    if (number.kind == Number::Kind::Nan) {
      magnitude |= (number.significand | kQuiet) >> (64 - format.mantissa_bits);
    }
  }
  if (format.specials == Specials::NanIsNegativeZero && magnitude == 0) return 0;
  return magnitude | std::uint64_t{number.negative} * format.sign_bit();  // Signs defeat branches.
}

}  // namespace loadstone::kernels
