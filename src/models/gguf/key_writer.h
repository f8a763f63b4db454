#pragma once

#include <cstdint>
#include <functional>

#include "loadstone/tensor.h"
#include "models/gguf/model_keys.h"
#include "models/hyperparameters.h"

namespace loadstone::models::gguf {

/// A config as llama.cpp takes it.
struct WrittenConfig {
  Metadata metadata;
  TensorMap tensors;  ///< What it wants as tensors and not as keys, such as a rope's divisors.
  std::vector<Warning> warnings;  ///< Of what it will only approximate.
};

/// Throws if llama.cpp would compute something else.
WrittenConfig write_config(const Hyperparameters& model);

/// llama.cpp has one function for several of transformers' names. This gives the plain one, and
/// both are JSON.
std::string_view same_activation(std::string_view quoted);

/// What `write_config` and a family's hook write with. Keys are as in `KeyRow::gguf`.
class KeyWriter {
 public:
  explicit KeyWriter(const Hyperparameters& model) : model_(model) {}

  const Hyperparameters& model() const noexcept { return model_; }
  const InLlamaCpp& llama_cpp() const noexcept { return model_.family().llama_cpp; }

  void set(std::string_view key, MetadataValue value);
  void set_size(std::string_view key, std::int64_t size);
  void set_number(std::string_view key, double number) { set(key, static_cast<float>(number)); }
  /// A list, unless every layer has the same size.
  void set_by_layer(std::string_view key, const std::function<std::int64_t(int layer)>& size_in);
  void erase(std::string_view key);
  void add_tensor(const std::string& name, std::span<const float> values);

  // `claim` is about the config, and `instead` goes on from "and llama.cpp's qwen2".

  [[noreturn]] void refuse(std::string_view claim, std::string_view instead) const;
  void warn(std::string_view claim, std::string_view instead);
  void warn_or_refuse(bool warns, std::string_view claim, std::string_view instead);

  WrittenConfig finish() && { return std::move(written_); }

 private:
  std::string difference(std::string_view claim, std::string_view instead) const;

  const Hyperparameters& model_;
  WrittenConfig written_;
};

/// What llama.cpp divides attention scores by the root of, in a family that has `kScoreScalar`.
inline std::int64_t score_scalar(const Family& family, std::int64_t layers,
                                 std::int64_t hidden_size_per_head, std::int64_t head_dim) {
  return layers == family.llama_cpp.layers_scaled_by_hidden_size ? hidden_size_per_head : head_dim;
}

}  // namespace loadstone::models::gguf
