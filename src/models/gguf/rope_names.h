#pragma once

#include <array>

#include "models/blocks/keys.h"
#include "models/family.h"
#include "models/rope.h"

// What writing and reading a rope share.

namespace loadstone::models::gguf {

inline constexpr std::string_view kTheta = "rope.freq_base";
inline constexpr std::string_view kSlidingTheta = "rope.freq_base_swa";
inline constexpr std::string_view kRopeType = "rope.scaling.type";
inline constexpr std::string_view kRopeFactor = "rope.scaling.factor";
/// It multiplies queries and keys, beyond what llama.cpp works out from the factor.
inline constexpr std::string_view kRopeGrowth = "rope.scaling.attn_factor";
inline constexpr std::string_view kYarnMultiplier = "rope.scaling.yarn_log_multiplier";
inline constexpr std::string_view kYarnBetaFast = "rope.scaling.yarn_beta_fast";
inline constexpr std::string_view kYarnBetaSlow = "rope.scaling.yarn_beta_slow";
/// llama.cpp has no such key, and always truncates. It is kept for the way back.
inline constexpr std::string_view kYarnTruncates = "rope.scaling.yarn_truncate";

inline constexpr const char* kDivisorsTensor = "rope_freqs.weight";
/// Divides the frequency of a pair that is not to turn at all.
inline constexpr float kStillPairDivisor = 1e30F;

struct LongRopeFactors {
  const char* key;
  const char* tensor;
};
inline constexpr std::array<LongRopeFactors, 2> kLongRopeFactors{
    {{"long_factor", "rope_factors_long.weight"}, {"short_factor", "rope_factors_short.weight"}}};

/// GGUF holds `mscale_all_dim` times this.
inline double yarn_multiplier_unit(const Family& family) {
  return family.llama_cpp.yarn_multiplier == YarnMultiplier::ScalesScores ? 0.1 : 1;
}

/// What llama.cpp multiplies the rotated values by, before `kRopeGrowth`. `all_rate` is the
/// `mscale_all_dim` that it is given, or 0.
inline double yarn_growth_in_llama_cpp(const Family& family, double factor, double all_rate) {
  if (all_rate == 0) return yarn_growth(factor);
  if (family.llama_cpp.yarn_multiplier == YarnMultiplier::ScalesScores) return 1;
  return yarn_growth(factor) / yarn_growth(factor, all_rate);
}

/// Whether a file that does not say has a yarn that truncates.
inline bool usually_truncates(const Family& family) {
  const KeyRow* row = family.key(keys::kRopeParameters.key);
  return row == nullptr || row->fallback.find(R"("truncate": false)") == std::string_view::npos;
}

}  // namespace loadstone::models::gguf
