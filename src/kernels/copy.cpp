#include "kernels/copy.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <type_traits>

#include "core/arithmetic.h"
#include "kernels/transpose.h"

namespace loadstone::kernels {
namespace {

/// The 16-bit fields of a ggml block whose other bytes have no order.
struct Halves {
  DType dtype;
  std::size_t offset;
  std::size_t count;
};

const Halves* halves_of(DType dtype) {
  using enum DType;
  static constexpr auto kTable = std::to_array<Halves>({{Q4_0, 0, 1},
                                                        {Q4_1, 0, 2},
                                                        {Q8_0, 0, 1},
                                                        {Q2_K, 80, 2},
                                                        {Q3_K, 108, 1},
                                                        {Q4_K, 0, 2},
                                                        {Q5_K, 0, 2},
                                                        {Q6_K, 208, 1},
                                                        {IQ4_NL, 0, 1},
                                                        {IQ4_XS, 0, 2},
                                                        {TQ1_0, 52, 1},
                                                        {TQ2_0, 64, 1}});
  const auto found = std::ranges::find(kTable, dtype, &Halves::dtype);
  return found == kTable.end() ? nullptr : found;
}

/// A `CopyAxis` without default values, so that an array of them costs nothing to make.
struct Axis {
  std::int64_t count;
  std::int64_t in_stride;
  std::int64_t out_stride;
};

/// A copy in its simplest form: the fewest axes, innermost first, and the largest unit.
struct Plan {
  const std::byte* in;
  std::byte* out;
  std::int64_t unit_bytes;
  std::size_t rank = 0;
  std::array<Axis, 64> axes;  // Each has a count of two or more, so no real copy has more.

  Plan(const std::byte* from, std::byte* to, std::span<const CopyAxis> given, std::size_t unit)
      : in(from), out(to), unit_bytes(static_cast<std::int64_t>(unit)) {
    for (const CopyAxis& axis : given) {
      if (axis.count > 1) insert({axis.count, axis.in_stride, axis.out_stride});
    }
    merge();
    pair_for_cache();
  }

 private:
  /// Keeps the axes in the order of the output, and turns each so that it writes forwards.
  void insert(Axis axis) {
    if (axis.out_stride < 0) {
      in += (axis.count - 1) * axis.in_stride;
      out += (axis.count - 1) * axis.out_stride;
      axis = {axis.count, -axis.in_stride, -axis.out_stride};
    }
    std::size_t place = rank++;
    for (; place > 0 && axes[place - 1].out_stride > axis.out_stride; --place) {
      axes.at(place) = axes[place - 1];
    }
    axes.at(place) = axis;
  }

  /// Joins each axis that carries on, on both sides, where the unit or the axis before it ends.
  void merge() {
    std::size_t kept = 0;
    for (const Axis axis : std::span(axes.data(), rank)) {
      const Axis inner = kept > 0 ? axes[kept - 1] : Axis{unit_bytes, 1, 1};
      if (axis.in_stride == inner.count * inner.in_stride &&
          axis.out_stride == inner.count * inner.out_stride) {
        (kept > 0 ? axes[kept - 1].count : unit_bytes) *= axis.count;
      } else {
        axes[kept++] = axis;
      }
    }
    rank = kept;
    while (rank < 2) axes[rank++] = {1, 0, 0};
  }

  /// Makes the second axis the one that reads most closely, if the first does not.
  void pair_for_cache() {
    std::size_t closest = 0;
    for (std::size_t i = 1; i < rank; ++i) {
      const std::int64_t step = std::abs(axes[i].in_stride);
      if (step != 0 && step < std::abs(axes[closest].in_stride)) closest = i;
    }
    for (; closest > 1; --closest) std::swap(axes[closest], axes[closest - 1]);
  }
};

/// Stands for a unit whose size is known only at run time.
struct AnyUnit {};

template <class Unit>
void copy_rows(const std::byte* in, std::byte* out, Axis inner, Axis outer, std::size_t any_bytes) {
  const std::size_t bytes = std::is_same_v<Unit, AnyUnit> ? any_bytes : sizeof(Unit);
  for (std::int64_t row = 0; row < outer.count; ++row) {
    for (std::int64_t i = 0; i < inner.count; ++i) {
      std::memcpy(out + row * outer.out_stride + i * inner.out_stride,
                  in + row * outer.in_stride + i * inner.in_stride, bytes);
    }
  }
}

/// Copies over the plan's first two axes.
template <class Unit>
void copy_plane(const std::byte* in, std::byte* out, const Plan& plan) {
  const Axis inner = plan.axes[0];
  const Axis outer = plan.axes[1];
  if constexpr (std::is_integral_v<Unit>) {
    if (inner.out_stride == plan.unit_bytes && outer.in_stride == plan.unit_bytes &&
        std::min(inner.count, outer.count) >= kTransposeSide<Unit>) {
      transpose<Unit>(in, out, {inner.count, outer.count, inner.in_stride, outer.out_stride});
      return;
    }
  }
  // Where the next row reads the same cache lines again, strips keep those lines few.
  const bool rereads = outer.count > 1 && std::abs(outer.in_stride) < std::abs(inner.in_stride);
  const std::int64_t strip = rereads ? 32 : inner.count;
  for (std::int64_t start = 0; start < inner.count; start += strip) {
    copy_rows<Unit>(in + start * inner.in_stride, out + start * inner.out_stride,
                    {std::min(strip, inner.count - start), inner.in_stride, inner.out_stride},
                    outer, plan.unit_bytes);
  }
}

using PlaneCopier = void (*)(const std::byte*, std::byte*, const Plan&);

PlaneCopier plane_copier(std::int64_t unit_bytes) {
  if (unit_bytes == 1) return copy_plane<std::uint8_t>;
  if (unit_bytes == 2) return copy_plane<std::uint16_t>;
  if (unit_bytes == 4) return copy_plane<std::uint32_t>;
  if (unit_bytes == 8) return copy_plane<std::uint64_t>;
  if (unit_bytes == 16) return copy_plane<std::array<std::byte, 16>>;
  return copy_plane<AnyUnit>;
}

void copy_planes(const std::byte* in, std::byte* out, const Plan& plan, std::size_t rank,
                 PlaneCopier copier) {
  if (rank == 2) {
    copier(in, out, plan);
    return;
  }
  const Axis axis = plan.axes[rank - 1];
  for (std::int64_t i = 0; i < axis.count; ++i) {
    copy_planes(in + i * axis.in_stride, out + i * axis.out_stride, plan, rank - 1, copier);
  }
}

template <class Word>
void reverse_words(std::span<std::byte> bytes) {
  for (std::size_t i = 0; i < bytes.size() / sizeof(Word); ++i) {
    Word word;
    std::memcpy(&word, &bytes[i * sizeof(Word)], sizeof(Word));
    word = byte_swapped(word);
    std::memcpy(&bytes[i * sizeof(Word)], &word, sizeof(Word));
  }
}

}  // namespace

void copy_strided(const std::byte* in, std::byte* out, std::span<const CopyAxis> axes,
                  std::size_t unit_bytes) {
  const auto is_empty = [](const CopyAxis& axis) { return axis.count <= 0; };
  if (unit_bytes == 0 || std::ranges::any_of(axes, is_empty)) return;
  const Plan plan(in, out, axes, unit_bytes);
  copy_planes(plan.in, plan.out, plan, plan.rank, plane_copier(plan.unit_bytes));
}

bool can_swap_bytes(DType dtype) {
  const DTypeInfo& type = dtype_info(dtype);
  return type.kind != DTypeKind::Quantized || type.alignment == 1 || halves_of(dtype) != nullptr;
}

void swap_bytes(std::span<std::byte> blocks, DType dtype) {
  const DTypeInfo& type = dtype_info(dtype);
  const Halves* halves = halves_of(dtype);
  if (halves == nullptr)
    return swap_bytes(blocks, type.alignment == 1
                                  ? 1
                                  : type.block_bytes / (type.kind == DTypeKind::Complex ? 2 : 1));
  for (std::size_t block = 0; block < blocks.size(); block += type.block_bytes) {
    swap_bytes(blocks.subspan(block + halves->offset, 2 * halves->count), 2);
  }
}

void swap_bytes(std::span<std::byte> bytes, std::size_t word_bytes) {
  if (word_bytes == 2) {
    reverse_words<std::uint16_t>(bytes);
  } else if (word_bytes == 4) {
    reverse_words<std::uint32_t>(bytes);
  } else if (word_bytes == 8) {
    reverse_words<std::uint64_t>(bytes);
  }
}

}  // namespace loadstone::kernels
