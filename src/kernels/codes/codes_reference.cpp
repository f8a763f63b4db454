#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "kernels/codes/codes.h"

namespace loadstone::kernels::codes {
namespace {

template <class Number = float>
Number number_at(const std::byte* values, std::size_t i) {
  Number value = 0;
  std::memcpy(&value, values + i * sizeof value, sizeof value);
  return value;
}

/// Sets value `i` to `make(i)`.
template <class Make>
void set_each(std::byte* values, std::size_t count, Make make) {
  for (std::size_t i = 0; i < count; ++i) {
    const float value = make(i);
    std::memcpy(values + i * sizeof value, &value, sizeof value);
  }
}

void look_up_nibbles(const NibbleTable& table, FirstNibble first, const std::byte* codes,
                     std::byte* values, std::size_t count) {
  set_each(values, count, [&](std::size_t i) {
    const auto byte = std::to_integer<unsigned>(codes[i / 2]);
    return table[(i % 2 == 0) == (first == FirstNibble::Low) ? byte & 15U : byte >> 4U];
  });
}

void extract_nibbles(int place, const std::byte* words, std::byte* values, std::size_t count) {
  set_each(values, count, [&](std::size_t i) {
    return static_cast<float>(number_at<std::uint32_t>(words, i) >> (4 * place) & 15U);
  });
}

void multiply(std::size_t group, const float* scales, std::byte* values, std::size_t count) {
  set_each(values, count, [&](std::size_t i) { return number_at(values, i) * scales[i / group]; });
}

void shift_and_multiply(std::size_t group, const float* zeros, const float* scales,
                        std::byte* values, std::size_t count) {
  set_each(values, count, [&](std::size_t i) {
    return (number_at(values, i) - zeros[i / group]) * scales[i / group];
  });
}

void shift_and_multiply_by_index(const std::int32_t* indices, const float* zeros,
                                 const float* scales, std::byte* values, std::size_t count) {
  set_each(values, count, [&](std::size_t i) {
    return (number_at(values, i) - zeros[indices[i]]) * scales[indices[i]];
  });
}

void divide(std::size_t group, const float* scales, float limit, std::byte* values,
            std::size_t count) {
  set_each(values, count, [&](std::size_t i) {
    return std::clamp(number_at(values, i) / scales[i / group], -limit, limit);
  });
}

void raise_maxima(std::size_t group, const std::byte* values, float* maxima, std::size_t count) {
  // As integers, magnitudes keep their order, and NaN is above them all.
  for (std::size_t i = 0; i < count; ++i) {
    const std::uint32_t magnitude = number_at<std::uint32_t>(values, i) & 0x7FFFFFFFU;
    float& maximum = maxima[i / group];
    maximum = std::bit_cast<float>(std::max(std::bit_cast<std::uint32_t>(maximum), magnitude));
  }
}

unsigned int4_code(float value) {
  return static_cast<unsigned>(std::nearbyint(std::clamp(value, -8.0F, 7.0F)) + 8);
}

unsigned fp4_code(float value) {
  unsigned code = 0;
  for (; code < 7; ++code) {
    const float midpoint = (kFp4[code] + kFp4[code + 1]) / 2;
    if (code % 2 == 0 ? std::abs(value) <= midpoint : std::abs(value) < midpoint) break;
  }
  return std::signbit(value) ? code + 8 : code;
}

void find_fp4_errors(const std::byte* values, const float* scales, float* errors,
                     std::size_t groups) {
  for (std::size_t group = 0; group < groups; ++group) {
    float sum = 0;
    for (std::size_t i = 0; i < kFp4ErrorGroup; ++i) {
      const float value = std::abs(number_at(values, group * kFp4ErrorGroup + i));
      const float quotient = std::min(value * (1 / scales[group]), kFp4[7]);
      const float error = kFp4[fp4_code(quotient)] * scales[group] - value;
      sum += error * error;
    }
    errors[group] = sum;
  }
}

template <unsigned (*code_of)(float)>
void pack(const std::byte* values, std::byte* codes, std::size_t count) {
  for (std::size_t i = 0; i < count; i += 2) {
    *codes++ = static_cast<std::byte>(code_of(number_at(values, i)) |
                                      code_of(number_at(values, i + 1)) << 4U);
  }
}

}  // namespace

const Kernels& reference_kernels() {
  static constexpr Kernels kKernels{look_up_nibbles,
                                    extract_nibbles,
                                    multiply,
                                    shift_and_multiply,
                                    shift_and_multiply_by_index,
                                    divide,
                                    raise_maxima,
                                    find_fp4_errors,
                                    pack<int4_code>,
                                    pack<fp4_code>};
  return kKernels;
}

}  // namespace loadstone::kernels::codes
