// The kernels on one thread, in values a second. Each family has a plain copy as its floor.

#include <benchmark/benchmark.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "kernels/cast.h"
#include "kernels/copy.h"

namespace loadstone::kernels {
namespace {

using enum DType;
using Bytes = std::vector<std::byte>;

/// With its output, a tile of this many values stays in L2.
constexpr std::int64_t kTile = std::int64_t{32} * 1024;

Bytes weights(DType dtype, std::int64_t count) {
  std::mt19937 random(1);
  std::normal_distribution<float> normal(0, 0.02F);
  std::vector<float> values(count);
  for (float& value : values) value = normal(random);
  const auto* first = reinterpret_cast<const std::byte*>(values.data());
  Bytes bytes(byte_count(dtype, {count}));
  // Any bits will do for a dtype that is only decoded.
  if (find_cast(F32, dtype) == nullptr) return {first, first + bytes.size()};
  find_cast(F32, dtype)(first, bytes.data(), count);
  return bytes;
}

/// Converts one tile again and again, into `tiles` places in turn. Many of them leave the caches.
void cast_tiles(benchmark::State& state, DType from, DType to, std::int64_t tiles) {
  const Bytes in = weights(from, kTile);
  const std::size_t tile_bytes = byte_count(to, {kTile});
  Bytes out(tiles * tile_bytes);
  const CastKernel kernel = find_cast(from, to);
  while (state.KeepRunningBatch(tiles)) {
    for (std::int64_t i = 0; i < tiles; ++i) kernel(in.data(), &out[i * tile_bytes], kTile);
  }
  state.SetItemsProcessed(state.iterations() * kTile);
}

/// What `Tensor::values` does for each element.
void cast_one(benchmark::State& state, DType from, DType to) {
  const Bytes in = weights(from, 1);
  std::array<std::byte, 16> out{};
  while (state.KeepRunning()) find_cast(from, to)(in.data(), out.data(), 1);
  state.SetItemsProcessed(state.iterations());
}

void copy_matrix(benchmark::State& state, std::int64_t rows, std::int64_t columns,
                 std::int64_t unit, bool transposed) {
  const Bytes in(rows * columns * unit, std::byte{1});
  Bytes out(in.size());
  const std::array axes{CopyAxis{rows, columns * unit, transposed ? unit : columns * unit},
                        CopyAxis{columns, unit, transposed ? rows * unit : unit}};
  while (state.KeepRunning()) copy_strided(in.data(), out.data(), axes, unit);
  state.SetItemsProcessed(state.iterations() * rows * columns);
}

void swap_words(benchmark::State& state, std::int64_t word) {
  Bytes bytes(kTile * word);
  while (state.KeepRunning()) swap_bytes(bytes, word);
  state.SetItemsProcessed(state.iterations() * kTile);
}

template <class... Arguments>
void add(const std::string& name, Arguments... arguments) {
  benchmark::RegisterBenchmark(name.c_str(), arguments...);
}

std::string name_of(DType from, DType to) {
  return std::string(to_string(from)).append("_to_").append(to_string(to));
}

void add_casts() {
  using Pairs = std::initializer_list<std::pair<DType, DType>>;
  for (const auto& [from, to] : Pairs{{BF16, BF16},
                                      {F32, F32},
                                      {BF16, F32},
                                      {BF16, F16},
                                      {F16, F32},
                                      {F16, BF16},
                                      {F32, F16},
                                      {F32, BF16},
                                      {F64, F32},
                                      {F32, F64},
                                      {F8_E4M3, F32},
                                      {F8_E4M3, BF16},
                                      {F32, F8_E4M3},
                                      {BF16, F8_E4M3},
                                      {F4, BF16},
                                      {F64, F16},
                                      {I64, I32}}) {
    add("cast_in_cache/" + name_of(from, to), cast_tiles, from, to, 1);
  }
  for (const DType from : {Q4_0, Q5_0, Q8_0, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K, IQ4_XS, MXFP4}) {
    add("decode/" + name_of(from, F32), cast_tiles, from, F32, 1);
  }
  for (const auto& [from, to] : Pairs{{BF16, BF16}, {BF16, F16}, {F32, F32}, {BF16, F32}}) {
    add("cast_to_memory/" + name_of(from, to), cast_tiles, from, to, 2048);
  }
  for (const auto& [from, to] : Pairs{{BF16, F32}, {F16, F32}, {I64, F64}}) {
    add("cast_one/" + name_of(from, to), cast_one, from, to);
  }
}

void add_copies() {
  for (const std::int64_t unit : {1, 2, 4, 8}) {
    const std::string suffix = "/unit:" + std::to_string(unit);
    add("copy/4096x2048" + suffix, copy_matrix, 4096, 2048, unit, false);
    add("transpose/4096x2048" + suffix, copy_matrix, 4096, 2048, unit, true);
    add("transpose/128x256" + suffix, copy_matrix, 128, 256, unit, true);
    if (unit > 1) add("swap_bytes" + suffix, swap_words, unit);
  }
  add("transpose/2x3/unit:4", copy_matrix, 2, 3, 4, true);
}

}  // namespace
}  // namespace loadstone::kernels

int main(int argc, char** argv) {
  loadstone::kernels::add_casts();
  loadstone::kernels::add_copies();
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  benchmark::RunSpecifiedBenchmarks();
  benchmark::Shutdown();
}
