#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace loadstone::models::tokenizer {

/// One of llama.cpp's ways to cut text into words for a byte-level BPE.
struct Splitter {
  /// The values of `tokenizer.ggml.pre` that give the same tokens. The first is the one to write.
  std::vector<std::string_view> names;
  /// As `tokenizer.json` has them, with line breaks escaped. Each cuts the words of the one before.
  std::vector<std::string> patterns;
  bool ignores_merges = false;  ///< A word that is a token is taken whole.
  bool adds_bos = false;        ///< If the file does not say.
};

/// The pattern of a `Digits` step.
inline constexpr const char* kDigitPattern = R"(\p{N})";
/// The pattern of a `ByteLevel` step with `use_regex`.
inline constexpr const char* kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// Null for a name that is not known.
const Splitter* splitter_named(std::string_view name);

/// Null for patterns that are not known. Of two that have them, it prefers by `ignores_merges`.
const Splitter* splitter_with(std::span<const std::string> patterns, bool ignores_merges);

}  // namespace loadstone::models::tokenizer
