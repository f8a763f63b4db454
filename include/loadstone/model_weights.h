#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "loadstone/export.h"
#include "loadstone/metadata.h"
#include "loadstone/models.h"

// The weights of a model of any known family, by role and layer. docs/families.md lists the roles.

namespace loadstone::models {

/// The layer of a module that is in none, or the expert of one that is no expert's.
inline constexpr int kNoIndex = -1;

/// A weight, with its scales and its bias if it has any. A norm's is a vector of `rows` values, and
/// its `columns` is 0.
struct Module : Linear {
  std::string role;  ///< `q_proj`, `router`
  int layer = kNoIndex;
  int expert = kNoIndex;
  std::string name;  ///< In a text-only model of transformers: `model.layers.0.self_attn.q_proj`.
};

/// The values are transformers', even if they came from a GGUF file. It holds no file, and copies
/// share the tensors. The destructor does what `close` does.
class LOADSTONE_API ModelWeights {
 public:
  /// The family: `qwen3_moe`.
  const std::string& architecture() const noexcept { return architecture_; }
  /// The config's sizes, numbers, flags and texts that the family reads, under transformers' keys
  /// and with its defaults. They are `std::int64_t`, `double`, `bool` and `std::string`. A
  /// decoder's also have `Config`'s `embedding_scale` and `norms_add_one`.
  const Metadata& hyperparameters() const noexcept { return hyperparameters_; }
  /// Each layer's window and rope. Nothing if a `Config` cannot describe the family's attention.
  const std::optional<Config>& config() const noexcept { return config_; }

  /// Layer by layer. A tied head is here too, and its weight is the embedding's memory.
  std::span<const Module> modules() const noexcept { return modules_; }
  /// Null if the model has no such module.
  const Module* find(std::string_view role, int layer = kNoIndex, int expert = kNoIndex) const;
  /// Throws `TensorNotFound` if the model has no such module.
  const Module& at(std::string_view role, int layer = kNoIndex, int expert = kNoIndex) const;

  /// What to save: every tensor under its module's name, but those of a tied head.
  TensorMap tensors() const;
  /// Of `tensors()`.
  std::uint64_t bytes() const;
  /// Lets every tensor go. It is safe in any state, and tensors that are held elsewhere stay valid.
  void close();

 private:
  friend class ModelBinder;

  std::string architecture_;
  Metadata hyperparameters_;
  std::optional<Config> config_;
  std::vector<Module> modules_;
  std::map<std::tuple<int, int, std::string>, std::size_t> index_;  // By layer, expert and role.
  bool is_head_tied_ = false;
};

/// Checks all the tensors against the family's table and the config, and then loads them in one
/// parallel pass. `options.on_warning` hears of opening, and of what is left out.
LOADSTONE_API ModelWeights load_model(const Input& input, const LoadOptions& options = {});

/// Makes the same checks, loads no weights, and gives the bytes that the weights will hold at most.
LOADSTONE_API std::uint64_t plan_model(const Input& input, const LoadOptions& options = {});

}  // namespace loadstone::models
