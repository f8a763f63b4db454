#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace loadstone::kernels::ggml {

/// A codebook of `count` points, each of `width` coordinates that are among a few levels.
template <std::size_t count, std::size_t width, std::size_t level_count>
struct PointGrid {
  static constexpr std::size_t kCount = count, kWidth = width, kLevels = level_count;
  static constexpr unsigned kBits = std::bit_width(level_count - 1);

  std::array<std::int8_t, level_count> levels;
  /// Each point has `kBits` for the level of each coordinate, with the first lowest.
  std::array<std::uint16_t, count> points;

  constexpr std::size_t level_at(std::size_t point, std::size_t coordinate) const {
    return points[point] >> coordinate * kBits & ((1U << kBits) - 1);
  }
  constexpr std::int8_t at(std::size_t point, std::size_t coordinate) const {
    return levels[level_at(point, coordinate)];
  }
};

}  // namespace loadstone::kernels::ggml
