#include "kernels/transpose.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

namespace loadstone::kernels {
namespace {

// Memory sets the pace here, so the 16-byte vectors that every x86-64 and Arm CPU has are enough,
// and there is nothing to choose at run time.
#ifdef __GNUC__
template <class Unit>
struct Row {
  using Vector [[gnu::vector_size(16)]] = Unit;
  Vector units;
};

/// Alternates the units of `a` and `b`, starting at unit `first` of each.
template <std::size_t first, class Unit, std::size_t... i>
Row<Unit> interleave(Row<Unit> a, Row<Unit> b, std::index_sequence<i...>) {
  return {__builtin_shufflevector(a.units, b.units, (first + i / 2 + i % 2 * sizeof...(i))...)};
}
#else
// MSVC has no portable vectors.
template <class Unit>
using Row = std::array<Unit, 16 / sizeof(Unit)>;

template <std::size_t first, class Unit, std::size_t count, std::size_t... i>
Row<Unit> interleave(std::array<Unit, count> a, std::array<Unit, count> b,
                     std::index_sequence<i...>) {
  return {(i % 2 == 0 ? a : b)[first + i / 2]...};
}
#endif

/// Transposes a square of `kTransposeSide` in registers, by log2(side) perfect shuffles.
template <class Unit>
void transpose_square(const std::byte* in, std::int64_t in_stride, std::byte* out,
                      std::int64_t out_stride) {
  constexpr std::int64_t kSide = kTransposeSide<Unit>;
  constexpr auto kUnits = std::make_index_sequence<kSide>();
  std::array<Row<Unit>, kSide> rows;
#pragma GCC unroll 16
  for (std::int64_t i = 0; i < kSide; ++i) std::memcpy(&rows[i], in + i * in_stride, 16);
#pragma GCC unroll 4
  for (std::int64_t round = 1; round < kSide; round *= 2) {
    const auto before = rows;
#pragma GCC unroll 8
    for (std::int64_t i = 0; i < kSide / 2; ++i) {
      rows[2 * i] = interleave<0>(before[i], before[i + kSide / 2], kUnits);
      rows[2 * i + 1] = interleave<kSide / 2>(before[i], before[i + kSide / 2], kUnits);
    }
  }
#pragma GCC unroll 16
  for (std::int64_t i = 0; i < kSide; ++i) std::memcpy(out + i * out_stride, &rows[i], 16);
}

/// Calls `visit(start, size)` for pieces of `least` to `most` that cover `total`. A last piece that
/// would be too small starts earlier instead, and overlaps the one before it.
template <class Visit>
void for_each_piece(std::int64_t total, std::int64_t least, std::int64_t most, Visit visit) {
  for (std::int64_t next = 0; next < total; next += most) {
    const std::int64_t start = std::min(next, total - least);
    visit(start, std::min(most, total - start));
  }
}

// A tile reads and writes this many bytes of each row that it touches.
template <class Unit>
constexpr std::int64_t kTileBytes = sizeof(Unit) <= 2 ? 128 : 256;

/// Goes through a buffer, so that each cache line on either side is visited once. Rows of weights
/// often lie a power of two apart, and then evict one another before a second visit.
template <class Unit>
void transpose_tile(const std::byte* in, std::byte* out, const Transposition& tile) {
  constexpr std::int64_t kSide = kTransposeSide<Unit>;
  constexpr std::int64_t kUnit = sizeof(Unit);
  constexpr std::int64_t kPitch = kTileBytes<Unit>;
  alignas(64) std::array<std::byte, kPitch / kUnit * kPitch> buffer;

  for_each_piece(tile.rows, kSide, kSide, [&](std::int64_t row, std::int64_t) {
    for_each_piece(tile.columns, kSide, kSide, [&](std::int64_t column, std::int64_t) {
      transpose_square<Unit>(in + row * tile.in_stride + column * kUnit, tile.in_stride,
                             &buffer[column * kPitch + row * kUnit], kPitch);
    });
  });
  for (std::int64_t column = 0; column < tile.columns; ++column) {
    for_each_piece(tile.rows * kUnit, 16, 16, [&](std::int64_t byte, std::int64_t) {
      std::memcpy(out + column * tile.out_stride + byte, &buffer[column * kPitch + byte], 16);
    });
  }
}

}  // namespace

template <class Unit>
void transpose(const std::byte* in, std::byte* out, const Transposition& matrix) {
  constexpr std::int64_t kSide = kTransposeSide<Unit>;
  constexpr std::int64_t kUnit = sizeof(Unit);
  constexpr std::int64_t kTile = kTileBytes<Unit> / kUnit;
  for_each_piece(matrix.columns, kSide, kTile, [&](std::int64_t column, std::int64_t columns) {
    for_each_piece(matrix.rows, kSide, kTile, [&](std::int64_t row, std::int64_t rows) {
      transpose_tile<Unit>(in + row * matrix.in_stride + column * kUnit,
                           out + column * matrix.out_stride + row * kUnit,
                           {rows, columns, matrix.in_stride, matrix.out_stride});
    });
  });
}

template void transpose<std::uint8_t>(const std::byte*, std::byte*, const Transposition&);
template void transpose<std::uint16_t>(const std::byte*, std::byte*, const Transposition&);
template void transpose<std::uint32_t>(const std::byte*, std::byte*, const Transposition&);
template void transpose<std::uint64_t>(const std::byte*, std::byte*, const Transposition&);

}  // namespace loadstone::kernels
