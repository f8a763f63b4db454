#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <utility>

#include "kernels/cast.h"
#include "kernels/ggml/decode.h"
#include "kernels/scalar_codecs.h"

namespace loadstone::kernels {
namespace {

const ScalarCodec& scalar_codec(DType dtype) {
  return kScalarCodecs[static_cast<std::size_t>(dtype)];
}

bool is_complex(DType dtype) { return dtype == DType::C64 || dtype == DType::C128; }
DType part_of(DType complex) { return complex == DType::C64 ? DType::F32 : DType::F64; }

bool can_cast(DType from, DType to) {
  if (from == to) return from != DType::Unknown;
  if (is_complex(from)) return is_complex(to);
  return scalar_codec(from).decode != nullptr && scalar_codec(to).encode != nullptr;
}

std::size_t bytes_of(const DTypeInfo& info, std::size_t count) {
  return (info.block_elements == 1 ? count : count / info.block_elements) * info.block_bytes;
}

/// Appends zeros, as torch and ml_dtypes do, so even a signalling NaN keeps its bits.
void widen_bf16(const std::byte* in, std::byte* out, std::size_t count) {
  for (std::size_t i = 0; i < count; ++i) {
    std::memset(out + 4 * i, 0, 2);
    std::memcpy(out + 4 * i + 2, in + 2 * i, 2);
  }
}

bool cast_through_numbers(const std::byte* in, std::byte* out, std::size_t count, DType from,
                          DType to) {
  const auto decode = scalar_codec(from).decode;
  const auto encode = scalar_codec(to).encode;
  std::array<Number, 256> tile;
  bool overflowed = false;
  while (true) {
    const std::span numbers(tile.data(), std::min(count, tile.size()));
    decode(in, numbers);
    overflowed |= encode(numbers, out);
    count -= numbers.size();
    if (count == 0) return overflowed;
    in += bytes_of(dtype_info(from), tile.size());
    out += bytes_of(dtype_info(to), tile.size());
  }
}

// One body serves every pair. Inlined, it would be compiled once for each of them.
[[gnu::noinline]] bool cast(const std::byte* in, std::byte* out, std::size_t count, DType from,
                            DType to) {
  if (from == to) {
    std::copy_n(in, bytes_of(dtype_info(from), count), out);
    return false;
  }
  if (from == DType::BF16 && to == DType::F32) {
    widen_bf16(in, out, count);
    return false;
  }
  if (is_complex(from)) return cast_through_numbers(in, out, 2 * count, part_of(from), part_of(to));
  return cast_through_numbers(in, out, count, from, to);
}

/// A `CastKernel` carries no state, so each pair has a stub that supplies its dtypes.
template <std::size_t pair>
bool cast_pair(const std::byte* in, std::byte* out, std::size_t count) {
  return cast(in, out, count, static_cast<DType>(pair / kDTypeCount),
              static_cast<DType>(pair % kDTypeCount));
}

constexpr auto kStubs = []<std::size_t... pair>(std::index_sequence<pair...>) {
  return std::array<CastKernel, sizeof...(pair)>{cast_pair<pair>...};
}(std::make_index_sequence<kDTypeCount * kDTypeCount>());

}  // namespace

CastKernel find_reference_cast(DType from, DType to) {
  if (dtype_info(from).kind == DTypeKind::Quantized) {
    return to == DType::F32 ? ggml::find_reference_decoder(from) : nullptr;
  }
  const auto row = static_cast<std::size_t>(from);
  const auto column = static_cast<std::size_t>(to);
  if (row >= kDTypeCount || column >= kDTypeCount || !can_cast(from, to)) return nullptr;
  return kStubs[row * kDTypeCount + column];
}

}  // namespace loadstone::kernels
