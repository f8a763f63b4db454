// The files that hold a vocabulary and nothing else: `vocab.txt`, `vocab.json` with `merges.txt`,
// and `tiktoken.model`. The rest of such a tokenizer is in the code of its class.

#include <algorithm>
#include <charconv>

#include "core/strings.h"
#include "formats/sets/side_files.h"
#include "models/tokenizer/base64.h"
#include "models/tokenizer/merges.h"
#include "models/tokenizer/splitters.h"
#include "models/tokenizer/to_gguf/folder.h"

namespace loadstone::models::tokenizer {
namespace {

using formats::Settings;

/// A class of transformers' that reads `vocab.json` and `merges.txt`.
struct BpeClass {
  std::string_view name;  ///< Without `Fast`.
  /// How the model types begin that get this class when no config names one.
  std::string_view model_type;
  std::string_view splitter;
  bool is_encoder = false;
};

/// A model type takes the first row that it fits.
constexpr std::array kBpeClasses{
    BpeClass{"GPT2Tokenizer", "gpt2", "gpt-2"},
    BpeClass{"GPTNeoXTokenizer", "gpt_neo", "gpt-2"},
    BpeClass{"Qwen3_5Tokenizer", "qwen3_5", "qwen35"},
    BpeClass{"Qwen2Tokenizer", "qwen", "qwen2"},
    BpeClass{"RobertaTokenizer", "roberta", "gpt-2", true},
};

/// Kimi K2's. Other classes read tiktoken's files with patterns of their own.
constexpr std::string_view kKimiClass = "TikTokenTokenizer";

/// Without their ends, of whichever system, and without the spaces before those.
std::vector<std::string_view> lines_of(const SideFile& file, const Limits& limits) {
  std::string_view text = without_byte_order_mark(file.content);
  const char end = text.find('\n') == std::string_view::npos ? '\r' : '\n';
  check_limit(file.name, "the memory for its lines, in bytes,",
              std::ranges::count(text, end) * sizeof(MetadataValue), limits.metadata_bytes,
              "metadata_bytes");
  if (!simdjson::validate_utf8(text)) fail(ErrorCode::Malformed, "{}: it is not UTF-8", file.name);
  std::vector<std::string_view> lines;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find(end));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    lines.push_back(line.substr(0, line.find_last_not_of("\r\t ") + 1));
  }
  return lines;
}

const BpeClass& bpe_class_of(const Folder& folder, Vocabulary& vocabulary) {
  const Settings named = folder.config["tokenizer_class"];
  const Settings type = side_settings(folder.model, formats::kConfigFile)["model_type"];
  for (const BpeClass& each : kBpeClasses) {
    if (named.is_set() ? named.text()->starts_with(each.name)
                       : type.text().value_or("").starts_with(each.model_type)) {
      return each;
    }
  }
  if (named.is_set()) {
    named.refuse("and how that class cuts text into words is not known; add tokenizer.json",
                 ErrorCode::Unsupported);
  }
  vocabulary.warn("no config names a tokenizer_class, so text is cut into words as GPT-2 cuts it");
  return kBpeClasses.front();
}

std::vector<Merge> read_merges_txt(const SideFile& file, const Limits& limits) {
  const std::vector<std::string_view> lines = lines_of(file, limits);
  std::vector<Merge> merges;
  merges.reserve(lines.size());
  for (std::size_t i = 0; i < lines.size(); ++i) {
    if (lines[i].empty() || (i == 0 && lines[i].starts_with("#version"))) continue;
    const std::optional<Merge> merge = split_merge(lines[i]);
    if (!merge) {
      fail(ErrorCode::Malformed, "{}: line {} is {}, not two tokens", file.name, i + 1,
           in_quotes(lines[i]));
    }
    merges.push_back(*merge);
  }
  if (merges.empty()) fail(ErrorCode::Malformed, "{}: it has no merge", file.name);
  return merges;
}

/// Gives the role to the token that the config names, or else to the class's usual one.
void give_role(Vocabulary& vocabulary, const Folder& folder, const Role& role, const char* usual) {
  const std::string text =
      token_text(folder.config[fmt::format("{}_token", role.in_folder)]).value_or(usual);
  if (const std::optional<std::int64_t> id = vocabulary.find(text)) {
    vocabulary.ids[role.in_gguf] = *id;
    vocabulary.add(*id, text, true);
  }
}

/// An encoder's class puts these two around every text.
void wrap_texts(Vocabulary& vocabulary, const Folder& folder, const char* first, const char* last) {
  give_role(vocabulary, folder, kClassifier, first);
  give_role(vocabulary, folder, kSeparator, last);
  if (const auto separator = vocabulary.id_of(kSeparator))
    vocabulary.ids[kEos.in_gguf] = *separator;
  vocabulary.adds_bos = vocabulary.adds_eos = vocabulary.has_template = true;
}

/// As in GPT-2, a byte that prints stands for itself, and the others count on from U+0100.
std::string byte_level_text(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) {
    unsigned point = static_cast<unsigned char>(byte);
    if (point <= 0x20) {
      point += 0x100;
    } else if (point >= 0x7F && point <= 0xA0) {
      point += 0x121 - 0x7F;
    } else if (point == 0xAD) {
      point = 0x143;
    }
    if (point >= 0x80) text += static_cast<char>(0xC0U | point >> 6U);
    text += static_cast<char>(point < 0x80 ? point : 0x80U | (point & 0x3FU));
  }
  return text;
}

/// A line has a token's bytes in base64, and its rank, which is its id too.
void put_ranked_token(Vocabulary& vocabulary, std::string_view line, std::size_t number) {
  const auto [digits, rank] = split_merge(line).value_or(Merge());
  const std::string bytes = from_base64(digits).value_or("");
  std::int64_t id = 0;
  const auto [end, error] = std::from_chars(rank.data(), rank.data() + rank.size(), id);
  if (bytes.empty() || error != std::errc{} || end != rank.data() + rank.size()) {
    fail(ErrorCode::Malformed, "{}: line {} is {}, not a token in base64 and its rank",
         vocabulary.file, number, in_quotes(line));
  }
  vocabulary.put(id, {byte_level_text(bytes), -static_cast<float>(id), TokenType::Normal});
}

}  // namespace

std::optional<Vocabulary> read_vocab_json(const Folder& folder) {
  std::optional<SideFile> file = folder.model.side_file("vocab.json");
  if (!file) return std::nullopt;
  const std::optional<SideFile> merges = folder.model.side_file("merges.txt");
  if (!merges) fail(ErrorCode::FileNotFound, "{}: there is no merges.txt beside it", file->name);
  Vocabulary vocabulary = folder.empty_vocabulary(file->name, Algorithm::ByteLevelBpe);
  const BpeClass& bpe_class = bpe_class_of(folder, vocabulary);
  vocabulary.splitter = splitter_named(bpe_class.splitter);
  const formats::JsonObject ids = parse_large_file(std::move(*file), folder.limits());
  put_tokens(vocabulary, ids.fields());
  list_merges(vocabulary, read_merges_txt(*merges, folder.limits()));
  add_tokens_of_side_files(vocabulary, folder, false);
  vocabulary.adds_space = folder.config["add_prefix_space"].flag().value_or(false);
  if (bpe_class.is_encoder) {
    wrap_texts(vocabulary, folder, "<s>", "</s>");
    vocabulary.adds_separator = true;
  } else {
    give_role(vocabulary, folder, kEos, "<|endoftext|>");
    vocabulary.adds_bos = folder.config["add_bos_token"].flag().value_or(false);
    vocabulary.adds_eos = folder.config["add_eos_token"].flag().value_or(false);
  }
  return vocabulary;
}

std::optional<Vocabulary> read_vocab_txt(const Folder& folder) {
  const std::optional<SideFile> file = folder.model.side_file("vocab.txt");
  if (!file) return std::nullopt;
  // MPNet, ESM and Japanese BERTs have a file of this name too, and other steps around it.
  const Settings named = folder.config["tokenizer_class"];
  if (named.is_set() && named.text()->find("BertTokenizer") == std::string::npos) {
    named.refuse("and vocab.txt is read as BERT's; add tokenizer.json", ErrorCode::Unsupported);
  }
  Vocabulary vocabulary = folder.empty_vocabulary(file->name, Algorithm::WordPiece);
  const std::vector<std::string_view> lines = lines_of(*file, folder.limits());
  // Of two lines alike, transformers keeps the last.
  const TextIndex from_the_end(std::vector(lines.rbegin(), lines.rend()));
  for (std::int64_t id = 0; id < std::ssize(lines); ++id) {
    if (from_the_end.find(lines[id]) != static_cast<std::uint32_t>(std::ssize(lines) - 1 - id))
      continue;
    vocabulary.put(id, {.text = std::string(lines[id]), .type = TokenType::Normal});
  }
  add_tokens_of_side_files(vocabulary, folder, false);
  vocabulary.lowercases = folder.config["do_lower_case"].flag().value_or(true);
  vocabulary.strips_accents = folder.config["strip_accents"].flag().value_or(vocabulary.lowercases);
  wrap_texts(vocabulary, folder, "[CLS]", "[SEP]");
  return vocabulary;
}

std::optional<Vocabulary> read_tiktoken_model(const Folder& folder) {
  const std::optional<SideFile> file = folder.model.side_file("tiktoken.model");
  if (!file) return std::nullopt;
  if (const Settings named = folder.config["tokenizer_class"]; named.text() != kKimiClass) {
    named.refuse(fmt::format("and tiktoken.model is read as Kimi K2's {} reads it", kKimiClass),
                 ErrorCode::Unsupported);
  }
  Vocabulary vocabulary = folder.empty_vocabulary(file->name, Algorithm::ByteLevelBpe);
  vocabulary.splitter = splitter_named("kimi-k2");
  const std::vector<std::string_view> lines = lines_of(*file, folder.limits());
  for (std::size_t i = 0; i < lines.size(); ++i) {
    if (!lines[i].empty()) put_ranked_token(vocabulary, lines[i], i + 1);
  }
  list_merges(vocabulary, merges_by_scores(vocabulary, TextIndex(vocabulary.tokens)));
  compare_whole_words(vocabulary, true);  // tiktoken looks a word up before it merges.
  add_tokens_of_side_files(vocabulary, folder, false);
  return vocabulary;
}

}  // namespace loadstone::models::tokenizer
