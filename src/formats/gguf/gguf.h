#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "formats/format.h"

// A signature, a version, two counts, typed metadata, the tensors' descriptions, and then their
// data, each at a multiple of the alignment. Dimensions are listed innermost first.

namespace loadstone::formats::gguf {

inline constexpr std::string_view kSignature = "GGUF";
inline constexpr std::string_view kAlignmentKey = "general.alignment";
inline constexpr std::uint32_t kDefaultAlignment = 32;
inline constexpr std::size_t kLongestName = 63;  ///< Of a tensor that llama.cpp can read.
inline constexpr std::string_view kPartNumberKey = "split.no";
inline constexpr std::string_view kPartCountKey = "split.count";
inline constexpr std::string_view kPartTensorsKey = "split.tensors.count";

/// The dtypes by ggml's numbers, some of which are no longer in use.
inline constexpr auto kDTypes = [] {
  using enum DType;
  return std::array{F32,     F16,     Q4_0,    Q4_1,  Unknown, Unknown, Q5_0,    Q5_1,    Q8_0,
                    Q8_1,    Q2_K,    Q3_K,    Q4_K,  Q5_K,    Q6_K,    Q8_K,    IQ2_XXS, IQ2_XS,
                    IQ3_XXS, IQ1_S,   IQ4_NL,  IQ3_S, IQ2_S,   IQ4_XS,  I8,      I16,     I32,
                    I64,     F64,     IQ1_M,   BF16,  Unknown, Unknown, Unknown, TQ1_0,   TQ2_0,
                    Unknown, Unknown, Unknown, MXFP4, NVFP4,   Q1_0};
}();

/// ggml's number for F8_E4M3, which is read and not written, since only the newest llama.cpp has
/// it.
inline constexpr std::uint32_t kFp8Type = 43;

/// A value of each type, by GGUF's numbers.
const std::array<MetadataValue, 13>& value_types();

bool recognizes(const Source& source, std::string_view head);
Header parse(const ParseInput& input);
bool holds_metadata(std::string_view key, const MetadataValue& value);
std::unique_ptr<Encoder> make_encoder(const EncodeInput& input);

}  // namespace loadstone::formats::gguf
