#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "loadstone/checkpoint.h"
#include "models/architectures.h"

// What llama.cpp calls the parts of a model's metadata, and how they are read.

namespace loadstone::models::gguf {

inline constexpr const char* kArchitecture = "general.architecture";

// Each of these follows the architecture's name and a dot.
inline constexpr const char* kLayers = "block_count";
inline constexpr const char* kContext = "context_length";
inline constexpr const char* kVocabularySize = "vocab_size";
inline constexpr const char* kHiddenSize = "embedding_length";
inline constexpr const char* kMlpSize = "feed_forward_length";
inline constexpr const char* kSoftcapping = "final_logit_softcapping";
inline constexpr const char* kHeads = "attention.head_count";
inline constexpr const char* kKeyHeads = "attention.head_count_kv";
inline constexpr const char* kKeyLength = "attention.key_length";
inline constexpr const char* kValueLength = "attention.value_length";
inline constexpr const char* kEpsilon = "attention.layer_norm_rms_epsilon";
inline constexpr const char* kWindow = "attention.sliding_window";
inline constexpr const char* kWindowPeriod = "attention.sliding_window_pattern";
inline constexpr const char* kRopeLength = "rope.dimension_count";
inline constexpr const char* kTheta = "rope.freq_base";
inline constexpr const char* kSlidingTheta = "rope.freq_base_swa";
inline constexpr const char* kRopeType = "rope.scaling.type";
inline constexpr const char* kRopeFactor = "rope.scaling.factor";
inline constexpr const char* kRopeContext = "rope.scaling.original_context_length";
inline constexpr const char* kRopeGrowth = "rope.scaling.attn_factor";

inline constexpr const char* kEmbeddingTensor = "token_embd.weight";
inline constexpr const char* kHeadTensor = "output.weight";
inline constexpr const char* kDivisorsTensor = "rope_freqs.weight";

/// Whether it names an architecture, known here or not, and has llama.cpp's embedding.
bool is_model(const Checkpoint& checkpoint);
/// Of a checkpoint that `is_model`.
std::string architecture_name(const Checkpoint& model);

/// What `from_gguf` warns of, and `to_gguf` takes back.
Warning no_tokenizer_files(const Checkpoint& model);

/// The keys of a model's own architecture. Errors name the file and the key.
class ModelKeys {
 public:
  /// Throws unless `model` is a model of a known architecture.
  explicit ModelKeys(Checkpoint model);

  const Architecture& architecture() const noexcept { return *architecture_; }

  /// Null if there is no such key.
  const MetadataValue* find(std::string_view key) const;
  /// An F32 gives the shortest decimal that stands for it, so that 1e-5 stays 1e-5.
  std::optional<double> number(std::string_view key) const;
  /// A whole number from 1. With no `otherwise`, the key must be there.
  std::int64_t size(std::string_view key, std::optional<std::int64_t> otherwise = {}) const;

  /// Throws `model.gguf: llama.block_count is "x", ` and then `fault`.
  [[noreturn]] void refuse(std::string_view key, std::string_view fault,
                           ErrorCode code = ErrorCode::Malformed) const;

 private:
  Checkpoint model_;
  const Architecture* architecture_ = nullptr;
};

}  // namespace loadstone::models::gguf
