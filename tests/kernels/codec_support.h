#pragma once

#include <gtest/gtest.h>

#include "kernels/vector_targets.h"

#include <hwy/targets.h>

#include <cmath>
#include <cstddef>
#include <cstring>
#include <random>
#include <vector>

namespace loadstone::kernels {

using Bytes = std::vector<std::byte>;
using Values = std::vector<float>;

template <class Check>
void on_every_target(const Check& check) {
  for (const std::int64_t target : hwy::SupportedAndGeneratedTargets()) {
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(target);
    check();
  }
  hwy::SetSupportedTargetsForTest(0);
}

/// Bytes at an odd address, which end where their allocation does.
class Unaligned {
 public:
  explicit Unaligned(std::size_t size) : memory_(size + 1, std::byte{0xA5}) {}
  template <class T>
  explicit Unaligned(const std::vector<T>& items) : Unaligned(items.size() * sizeof(T)) {
    std::memcpy(data(), items.data(), memory_.size() - 1);
  }

  std::byte* data() { return memory_.data() + 1; }

  template <class T>
  std::vector<T> as() const {
    std::vector<T> items((memory_.size() - 1) / sizeof(T));
    std::memcpy(items.data(), memory_.data() + 1, memory_.size() - 1);
    return items;
  }

 private:
  Bytes memory_;
};

inline Values normal_values(std::size_t count, float deviation = 0.02F) {
  std::mt19937 random(1);
  std::normal_distribution<float> normal(0, deviation);
  Values values(count);
  for (float& value : values) value = normal(random);
  return values;
}

/// Blocks of `size` values, which take turns at 19 kinds: more than a vector has lanes.
inline Values awkward_values(std::size_t size, std::size_t blocks) {
  Values values = normal_values(size * blocks, 1);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const float x = values[i];
    const bool odd_one = i % size == i / size % size;
    const float kinds[] = {x * 0.02F,
                           0,
                           -0.0F,
                           std::copysign(0.0F, x),
                           0.3F,
                           -0.3F,
                           std::copysign(0.3F, x),
                           std::round(x * 4) / 4,                      // Equal magnitudes.
                           odd_one ? 127 : std::round(x * 20) + 0.5F,  // Ties.
                           odd_one ? -8 : std::round(x) + 0.5F,
                           std::abs(x) + 1,
                           x > 0 ? x : std::copysign(0.0F, x + 0.7F),
                           odd_one ? 50 : x * 0.02F,
                           odd_one ? -50 : x * 0.02F,
                           x * 1e-5F,
                           x * 1e-20F,
                           x * 1e-38F,
                           x * 1e-44F,
                           x * 1e4F};
    values[i] = kinds[i / size % std::size(kinds)];
  }
  return values;
}

}  // namespace loadstone::kernels
