#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "loadstone/checkpoint.h"
#include "models/family.h"

// What llama.cpp calls the parts of a model's metadata, and how they are read.

namespace loadstone::models::gguf {

// The keys that no `KeyRow` translates. Each follows the architecture's name and a dot.
inline constexpr std::string_view kCausal = "attention.causal";
inline constexpr std::string_view kScoreScale = "attention.scale";
inline constexpr std::string_view kWindow = "attention.sliding_window";
inline constexpr std::string_view kWindowPattern = "attention.sliding_window_pattern";
inline constexpr std::string_view kDraftLayerCount = "nextn_predict_layers";
inline constexpr std::string_view kRopeContext = "rope.scaling.original_context_length";
inline constexpr std::string_view kRopeFinetuned = "rope.scaling.finetuned";

inline constexpr const char* kEmbeddingTensor = "token_embd.weight";

/// The whole key, of one that is as in `KeyRow::gguf`.
std::string whole_key(std::string_view architecture, std::string_view key);

/// The keys of a model's own architecture. It notes which are read, so that none is passed over in
/// silence. Errors name the file and the key.
class ModelKeys {
 public:
  /// Throws unless `model` is a GGUF model.
  explicit ModelKeys(Checkpoint model);

  const Checkpoint& checkpoint() const noexcept { return model_; }
  const std::string& architecture() const noexcept { return architecture_; }
  /// The family that was asked for, or else the file's own. Null if that is not known.
  const Family* family() const;

  /// Whether the key is there and is not 0, which llama.cpp takes for unset. It is not read.
  bool has(std::string_view key) const;
  /// Null if there is no such key.
  const MetadataValue* find(std::string_view key) const;
  /// An F32 gives the shortest decimal that stands for it, so that 1e-5 stays 1e-5.
  std::optional<double> number(std::string_view key) const;
  std::optional<bool> flag(std::string_view key) const;
  /// A whole number from `least`. With no `otherwise`, the key must be there.
  std::int64_t size(std::string_view key, std::optional<std::int64_t> otherwise = {},
                    std::int64_t least = 1) const;
  /// A list of whole numbers or flags. Empty if the key holds no list.
  std::vector<std::int64_t> list(std::string_view key) const;
  /// From a list with an item for each layer, or from one number for all.
  std::vector<std::int64_t> by_layer(std::string_view key, int layers) const;

  void pass_over(std::string_view key) const { find(key); }
  bool was_read(std::string_view key) const {
    return read_.contains(whole_key(architecture_, key));
  }
  /// The whole keys of the architecture that have not been read.
  std::vector<std::string> unread() const;

  /// Throws `model.gguf: llama.block_count is "x", ` and then `fault`.
  [[noreturn]] void refuse(std::string_view key, std::string_view fault,
                           ErrorCode code = ErrorCode::Malformed) const;

 private:
  Checkpoint model_;
  std::string architecture_;
  mutable std::set<std::string> read_;
};

/// Adds what llama-quantize learns of a model from its metadata. `traits.layers` is known already.
void add_traits(const Metadata& metadata, schemes::ModelTraits& traits);

}  // namespace loadstone::models::gguf
