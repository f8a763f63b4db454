#include "models/tokenizer/splitters.h"

#include <fmt/core.h>

#include <algorithm>

namespace loadstone::models::tokenizer {
namespace {

constexpr const char* kThreeDigits = R"(\p{N}{1,3})";
constexpr const char* kContraction = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
constexpr const char* kWordOpener = R"([^\r\n\p{L}\p{N}]?)";
constexpr const char* kWhiteSpace = R"(\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr const char* kDeepSeekIdeographs = "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+";
constexpr const char* kDeepSeekCasedWord =
    "\\s?[A-Za-z\u00b5\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u01ba\u01bc-\u01bf\u01c4-\u0293"
    "\u0295-\u02af\u0370-\u0373\u0376\u0377\u037b-\u037d\u037f\u0386\u0388-\u038a\u038c"
    "\u038e-\u03a1\u03a3-\u03f5\u03f7-\u0481\u048a-\u052f\u0531-\u0556\u10a0-\u10c5\u13a0-\u13f5"
    "\u13f8-\u13fd\u1c90-\u1cba\u1cbd-\u1cbf\u1d00-\u1d2b\u1d6b-\u1d77\u1d79-\u1d9a\u1e00-\u1f15"
    "\u1f18-\u1f1d\u1f20-\u1f45\u1f48-\u1f4d\u1f50-\u1f57\u1f59\u1f5b\u1f5d\u1f5f-\u1f7d"
    "\u1f80-\u1fb4\u1fb6-\u1fbc\u1fbe\u1fc2-\u1fc4\u1fc6-\u1fcc\u1fd0-\u1fd3\u1fd6-\u1fdb"
    "\u1fe0-\u1fec\u1ff2-\u1ff4\u1ff6-\u1ffc\u2102\u2107\u210a-\u2113\u2115\u2119-\u211d\u2124"
    "\u2126\u2128\u212a-\u212d\u212f-\u2134\u2139\u213c-\u213f\u2145-\u2149\u214e\u2183\u2184"
    "\u2c00-\u2c7b\u2c7e-\u2ce4\u2ceb-\u2cee\u2cf2\u2cf3\ua640-\ua66d\ua680-\ua69b\ua722-\ua76f"
    "\ua771-\ua787\ua78b-\ua78e\uab70-\uabbf\ufb00-\ufb06\ufb13-\ufb17\uff21-\uff3a\uff41-\uff5a"
    "\U00010400-\U0001044f\U000104b0-\U000104d3\U000104d8-\U000104fb\U00010c80-\U00010cb2"
    "\U00010cc0-\U00010cf2\U000118a0-\U000118df\U0001e900-\U0001e943]+";

/// GPT-4's pattern. `marks` is `\p{M}` where combining marks count as letters.
std::string gpt4_pattern(std::string_view number, std::string_view marks = "") {
  const std::string letter = marks.empty() ? R"(\p{L})" : fmt::format(R"([\p{{L}}{}])", marks);
  return fmt::format(R"({}|{}{}+|{}| ?[^\s\p{{L}}{}\p{{N}}]+[\r\n]*|{})", kContraction, kWordOpener,
                     letter, number, marks, kWhiteSpace);
}

/// What varies among the patterns that begin a word at each change to upper case, as GPT-4o's does.
struct CasedPattern {
  std::string_view number;
  bool keeps_contractions = true;
  std::string_view only_letters{};            ///< Narrows both classes of letters.
  std::string_view after_signs = R"(\r\n/)";  ///< What joins the punctuation before it.

  std::string text() const {
    const std::string upper =
        fmt::format("[{}{}]", R"(\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M})", only_letters);
    const std::string lower = fmt::format("[{}{}]", R"(\p{Ll}\p{Lm}\p{Lo}\p{M})", only_letters);
    const std::string ending = keeps_contractions ? fmt::format("{}?", kContraction) : "";
    return fmt::format(R"({0}{1}*{2}+{3}|{0}{1}+{2}*{3}|{4}| ?[^\s\p{{L}}\p{{N}}]+[{5}]*|{6})",
                       kWordOpener, upper, lower, ending, number, after_signs, kWhiteSpace);
  }
};

const std::vector<Splitter>& splitters() {
  static const std::vector<Splitter> table{
      {.names = {"gpt-2", "phi-2", "mpt", "olmo", "modern-bert", "roberta-bpe", "granite-docling",
                 "jais", "trillion", "exaone4", "gigachat", "mellum", "a.x-4.0", "jina-es",
                 "jina-de", "jina-v1-en"},
       .patterns = {kGpt2Pattern}},
      {.names = {"smollm", "refact", "starcoder", "command-r", "codeshell", "exaone", "minerva-7b"},
       .patterns = {kDigitPattern, kGpt2Pattern}},
      {.names = {"qwen2", "deepseek-r1-qwen", "stablelm2", "hunyuan", "solar-open", "grok-2",
                 "megrez", "kormo", "f2llmv2"},
       .patterns = {gpt4_pattern(kDigitPattern)}},
      {.names = {"qwen35"}, .patterns = {gpt4_pattern(kDigitPattern, R"(\p{M})")}},
      {.names = {"llama-bpe", "llama3", "llama-v3", "lfm2", "pixtral", "falcon3", "falcon-h1",
                 "midm-2.0", "jina-v5-nano"},
       .patterns = {gpt4_pattern(kThreeDigits)},
       .ignores_merges = true,
       .adds_bos = true},
      {.names = {"dbrx", "glm4", "chatglm-bpe", "smaug-bpe"},
       .patterns = {gpt4_pattern(kThreeDigits)}},
      {.names = {"gpt-4o", "llama4", "minimax-m2", "kanana2"},
       .patterns = {CasedPattern{.number = kThreeDigits}.text()}},
      {.names = {"tekken"},
       .patterns = {CasedPattern{.number = kDigitPattern, .keeps_contractions = false}.text()},
       .ignores_merges = true,
       .adds_bos = true},
      {.names = {"kimi-k2"},
       .patterns = {R"([\p{Han}]+|)" + CasedPattern{.number = kThreeDigits,
                                                    .only_letters = R"(&&[^\p{Han}])",
                                                    .after_signs = R"(\r\n)"}
                                           .text()}},
      {.names = {"deepseek-coder"},
       .patterns = {R"([\r\n])", R"(\s?\p{L}+)", R"(\s?\p{P}+)", kDeepSeekIdeographs,
                    kDigitPattern}},
      // llama.cpp keeps a run of digits whole, but DeepSeek's vocabulary joins no two.
      {.names = {"deepseek-llm"},
       .patterns = {R"([\r\n])", kDeepSeekCasedWord,
                    "\\s?[!-/:-~\uff01-\uff0f\uff1a-\uff5e\u2018-\u201f\u3000-\u3002]+", R"(\s+$)",
                    kDeepSeekIdeographs, kDigitPattern}},
      {.names = {"deepseek-v3", "hunyuan-dense", "joyai-llm"},
       .patterns = {kThreeDigits, "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
                    std::string(R"([!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|)"
                                R"([^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|)") +
                        kWhiteSpace}},
      {.names = {"falcon"},
       .patterns = {R"([\p{P}\$\+<=>\^~\|`]+)", kGpt2Pattern, "[0-9][0-9][0-9]"}},
      // What llama.cpp does with a file that names none.
      {.names = {"default"},
       .patterns = {R"([\p{P}\$\+<=>\^~\|]+)", kGpt2Pattern, R"(\p{N}+)", "[0-9][0-9][0-9]"}},
  };
  return table;
}

}  // namespace

const Splitter* splitter_named(std::string_view name) {
  for (const Splitter& splitter : splitters()) {
    if (std::ranges::count(splitter.names, name) != 0) return &splitter;
  }
  return nullptr;
}

const Splitter* splitter_with(std::span<const std::string> patterns, bool ignores_merges) {
  const Splitter* found = nullptr;
  for (const Splitter& splitter : splitters()) {
    if (!std::ranges::equal(splitter.patterns, patterns)) continue;
    if (found == nullptr || splitter.ignores_merges == ignores_merges) found = &splitter;
  }
  return found;
}

}  // namespace loadstone::models::tokenizer
