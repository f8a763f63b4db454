#pragma once

#include <array>
#include <string>
#include <vector>

#include "formats/samples.h"

// Small models whose every byte is known, and the ways in which they can be stored.

namespace loadstone::test {

struct Weights {
  int generation = 0;  ///< Generations differ in every value, and in nothing else.
  int tensors = 3;
  int values = 8;

  template <class T = float>
  Model bytes() const {
    Model model;
    for (int tensor = 0; tensor < tensors; ++tensor) {
      std::vector<T> all(values);
      for (int i = 0; i < values; ++i) all[i] = static_cast<T>(generation + 10 * tensor + i % 251);
      model[fmt::format("arr_{}", tensor)] = raw(all);
    }
    return model;
  }

  template <class T = float>
  TensorMap in_memory() const {
    TensorMap map;
    for (const auto& [name, data] : bytes<T>()) map[name] = tensor_of(dtype_of<T>, {values}, data);
    return map;
  }
};

/// So many threads make tasks so small that each tensor of `kManyValues` is one.
inline constexpr unsigned kManyThreads = 128;
inline constexpr int kManyValues = 17'000;

/// Removes what a single file's save leaves if it can neither rename nor remove its temporary name.
inline int remove_temporaries(const fs::path& folder) {
  int count = 0;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.path().extension() == ".tmp" && fs::remove(entry.path())) ++count;
  }
  return count;
}

struct Storage {
  const char* name;
  const char* file;
  bool sharded = false;
  bool compress = false;
  int tensors = 3;

  Weights weights(int generation, int values = 8) const { return {generation, tensors, values}; }

  /// Two shards, if any.
  SaveOptions options(int values = 8, unsigned threads = 1) const {
    return {.max_shard_size = sharded ? 2 * sizeof(float) * values : 0,
            .threads = threads,
            .compress = compress};
  }
};

inline constexpr Storage kSafetensors{"Safetensors", kSingle};
inline constexpr Storage kShardSet{"ShardSet", kSingle, true};
inline constexpr Storage kNpz{"Npz", "model.npz"};
inline constexpr Storage kDeflatedNpz{"DeflatedNpz", "model.npz", false, true};
inline constexpr std::array kWritable{kSafetensors,
                                      kShardSet,
                                      Storage{"Gguf", "model.gguf"},
                                      Storage{"SplitGguf", "model.gguf", true},
                                      Storage{"Npy", "model.npy", false, false, 1},
                                      kNpz,
                                      kDeflatedNpz,
                                      Storage{"Pytorch", "model.pt"}};

inline std::string storage_name(const testing::TestParamInfo<Storage>& test) {
  return test.param.name;
}

inline void PrintTo(const Storage& storage, std::ostream* out) { *out << storage.name; }

}  // namespace loadstone::test
