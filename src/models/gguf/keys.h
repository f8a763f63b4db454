#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "loadstone/checkpoint.h"
#include "models/family.h"

// What llama.cpp calls the parts of a model's metadata, and how they are read.

namespace loadstone::models::gguf {

// The keys of decoders that no `KeyRow` translates. Each follows the architecture's name and a dot.
inline constexpr const char* kSoftcapping = "final_logit_softcapping";
inline constexpr const char* kWindow = "attention.sliding_window";
inline constexpr const char* kWindowPeriod = "attention.sliding_window_pattern";
inline constexpr const char* kTheta = "rope.freq_base";
inline constexpr const char* kSlidingTheta = "rope.freq_base_swa";
inline constexpr const char* kRopeType = "rope.scaling.type";
inline constexpr const char* kRopeFactor = "rope.scaling.factor";
inline constexpr const char* kRopeContext = "rope.scaling.original_context_length";
inline constexpr const char* kRopeGrowth = "rope.scaling.attn_factor";

inline constexpr const char* kEmbeddingTensor = "token_embd.weight";
inline constexpr const char* kDivisorsTensor = "rope_freqs.weight";

/// Null if the metadata names no architecture, or one that is not known.
const Family* family_named_in(const Metadata& metadata);

/// Adds what llama-quantize learns of a model from its metadata. `traits.layers` is known already.
void add_traits(const Metadata& metadata, schemes::ModelTraits& traits);

/// The keys of a model's own architecture. Errors name the file and the key.
class ModelKeys {
 public:
  /// Throws unless `model` is a model of a known architecture.
  explicit ModelKeys(Checkpoint model);

  const Family& family() const noexcept { return *family_; }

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
  const Family* family_ = nullptr;
};

}  // namespace loadstone::models::gguf
