#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "models/gguf/model_keys.h"
#include "models/gguf/pooling.h"
#include "models/hyperparameters.h"

namespace loadstone::models::gguf {

/// What a GGUF model's metadata says, in transformers' terms.
struct MadeConfig {
  const Family* family = nullptr;
  std::string json{};  ///< A `config.json` with which transformers computes what llama.cpp does.
  int draft_layers = 0;
  Pooling pooling{};
  std::vector<std::string> spent_tensors{};  ///< Those that the config stands for.
  std::vector<Warning> warnings{};           ///< Of keys that are not understood.

  Hyperparameters hyperparameters(const std::string& file) const;
};

/// Of the data it reads the rope's tensors alone. Throws if there is no such config.
MadeConfig make_config(const Checkpoint& model);

/// What `make_config` and a family's hook make the config with.
class ConfigMaker {
 public:
  using Json = nlohmann::json;

  ConfigMaker(const ModelKeys& file, const Family& family);

  const ModelKeys& file() const noexcept { return file_; }
  const Family& family() const noexcept { return *made_.family; }
  /// Without any draft layers.
  int layer_count() const noexcept { return layers_; }

  /// The config's value for a key, in the family's spelling if it has a row.
  Json& operator[](std::string_view key);
  /// The rope's parameters, apart from its theta. Null if there are none.
  Json& rope() noexcept { return rope_; }
  /// Of a key that has been set, or that follows from such keys.
  std::int64_t size(std::string_view key);
  /// The size under the row's key in GGUF, which its repeats must agree with.
  std::int64_t same_size(const KeyRow& row, std::optional<std::int64_t> otherwise) const;

  bool has_module(std::string_view role, int layer) const;
  std::int64_t rows_of(std::string_view role) const;
  /// The values of a vector of this length, for which the config then stands. Throws for another
  /// shape, and gives nothing if the file lacks the tensor.
  std::optional<std::vector<float>> spend_tensor(const std::string& name, std::int64_t length);

  MadeConfig make() &&;

 private:
  void add_row(const KeyRow& row);
  Json read_row(const KeyRow& row);
  void add_what_tensors_tell();
  void add_attention();
  void add_token_ids();
  void add_class();
  void check_derived_rows(const Hyperparameters& model) const;

  const ModelKeys& file_;
  MadeConfig made_;
  Json json_;
  Json rope_;
  int layers_ = 0;
};

}  // namespace loadstone::models::gguf
