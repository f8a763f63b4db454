// SentencePiece's own file, which is a protobuf message.

#include <algorithm>
#include <cmath>

#include "formats/protobuf.h"
#include "models/tokenizer/to_gguf/folder.h"

namespace loadstone::models::tokenizer {
namespace {

using formats::protobuf::Message;

// The numbers of the fields that are read, by message.
enum ModelField : std::uint8_t { kPieces = 1, kTrainer = 2, kNormalizer = 3 };
enum PieceField : std::uint8_t { kText = 1, kScore = 2, kType = 3 };
enum TrainerField : std::uint8_t {
  kAlgorithm = 3,
  kSpaceIsSuffix = 24,
  kBosId = 41,
  kEosId = 42,
  kPadId = 43
};
enum NormalizerField : std::uint8_t {
  kCharacterMap = 2,
  kAddsSpace = 3,
  kTrimsSpaces = 4,
  kEscapesSpaces = 5
};
enum PieceAlgorithm : std::uint8_t { kUnigramPieces = 1, kBpePieces = 2 };

/// With the defaults of the fields that a file leaves out.
struct PieceModel {
  std::string file;
  std::vector<Token> pieces{};
  std::map<std::string, std::int64_t, std::less<>> ids{{kBos.in_gguf, 1}, {kEos.in_gguf, 2}};
  std::uint64_t algorithm = kUnigramPieces;
  std::string character_map{};
  bool space_is_suffix = false;
  bool adds_space = true;
  bool trims_spaces = true;
  bool escapes_spaces = true;
};

Token read_piece(Message message, formats::ByteReader& reader) {
  Token piece{.type = TokenType::Normal};
  std::uint64_t type = 1;
  while (message.next()) {
    if (message.field() == kText) piece.text = message.text();
    if (message.field() == kType) type = message.integer();
    if (message.field() == kScore) {
      piece.score = message.size() == sizeof(float) ? reader.number<float>() : NAN;
    }
  }
  if (piece.text.empty() || std::isnan(piece.score) || type < 1 ||
      type > static_cast<std::uint64_t>(TokenType::Byte)) {
    fail(ErrorCode::Malformed, "{}: damaged: the piece before byte {} has no text, score or type",
         reader.source().name(), grouped(reader.position()));
  }
  piece.type = static_cast<TokenType>(type);
  return piece;
}

void read_trainer(Message message, PieceModel& model) {
  const auto id = [&] { return static_cast<std::int32_t>(message.integer()); };
  while (message.next()) {
    if (message.field() == kAlgorithm) model.algorithm = message.integer();
    if (message.field() == kSpaceIsSuffix) model.space_is_suffix = message.integer() != 0;
    if (message.field() == kBosId) model.ids[kBos.in_gguf] = id();
    if (message.field() == kEosId) model.ids[kEos.in_gguf] = id();
    if (message.field() == kPadId) model.ids[kPadding.in_gguf] = id();
  }
}

void read_normalizer(Message message, PieceModel& model) {
  while (message.next()) {
    if (message.field() == kCharacterMap) model.character_map = message.text();
    if (message.field() == kAddsSpace) model.adds_space = message.integer() != 0;
    if (message.field() == kTrimsSpaces) model.trims_spaces = message.integer() != 0;
    if (message.field() == kEscapesSpaces) model.escapes_spaces = message.integer() != 0;
  }
}

std::optional<PieceModel> read_piece_model(const Folder& folder,
                                           const char* name = "tokenizer.model") {
  std::optional<SideFile> file = folder.model.side_file(name);
  if (!file) return std::nullopt;
  const SideSource source(std::move(*file));
  formats::ByteReader reader(source, 0, source.size(), "the SentencePiece model");
  formats::Budget budget(source, "the SentencePiece model", folder.limits().metadata_bytes);
  PieceModel model{source.name()};
  for (Message message(reader, budget, source.size()); message.next();) {
    if (message.field() == kTrainer) read_trainer(message.message(), model);
    if (message.field() == kNormalizer) read_normalizer(message.message(), model);
    if (message.field() != kPieces) continue;
    budget.spend(1, sizeof(Token));
    model.pieces.push_back(read_piece(message.message(), reader));
  }
  return model;
}

/// Throws unless llama.cpp's `algorithm` does all that the model asks for.
Vocabulary vocabulary_for(const PieceModel& model, Algorithm algorithm, const Folder& folder) {
  const auto require = [&](bool holds, const char* claim, const char* instead) {
    if (!holds)
      fail(ErrorCode::Unsupported, "{}: {}, and llama.cpp {}", model.file, claim, instead);
  };
  if (algorithm == Algorithm::Unigram) {
    require(model.algorithm == kUnigramPieces, "model_type is not UNIGRAM", "reads XLM-R's so");
  } else {
    require(model.algorithm == kBpePieces, "model_type is not BPE", "joins pieces as BPE does");
    require(model.character_map.empty(), "it has a precompiled_charsmap",
            "does not normalise text");
    require(!model.trims_spaces, "remove_extra_whitespaces is true", "keeps every space");
  }
  require(!model.space_is_suffix, "treat_whitespace_as_suffix is true", "puts spaces first");
  require(model.escapes_spaces, "escape_whitespaces is false", "replaces every space");
  Vocabulary vocabulary = folder.empty_vocabulary(model.file, algorithm);
  vocabulary.character_map = model.character_map;
  vocabulary.adds_space = folder.config["add_prefix_space"].flag().value_or(model.adds_space);
  vocabulary.trims_spaces = model.trims_spaces;
  return vocabulary;
}

}  // namespace

std::optional<Vocabulary> read_tokenizer_model(const Folder& folder) {
  std::optional<PieceModel> read = read_piece_model(folder);
  if (!read) return std::nullopt;
  Vocabulary vocabulary = vocabulary_for(*read, Algorithm::SentencePiece, folder);
  vocabulary.ids = read->ids;
  const std::int64_t count = std::ssize(read->pieces);
  std::erase_if(vocabulary.ids,
                [&](const auto& id) { return id.second < 0 || id.second >= count; });
  for (std::int64_t id = 0; id < count; ++id) {
    if (read->pieces[id].type == TokenType::Unknown) vocabulary.ids[kUnknown.in_gguf] = id;
    vocabulary.put(id, std::move(read->pieces[id]));
  }
  find_byte_tokens(vocabulary);
  vocabulary.adds_bos =
      folder.config["add_bos_token"].flag().value_or(vocabulary.id_of(kBos).has_value());
  vocabulary.adds_eos = folder.config["add_eos_token"].flag().value_or(false);
  add_tokens_of_side_files(vocabulary, folder, true);
  return vocabulary;
}

std::optional<Vocabulary> read_xlm_roberta_model(const Folder& folder) {
  std::optional<PieceModel> read = read_piece_model(folder, "sentencepiece.bpe.model");
  if (!read) return std::nullopt;
  // CamemBERT and mBART have a file of this name too, and number its pieces otherwise.
  const formats::Settings named = folder.config["tokenizer_class"];
  if (named.is_set() && !named.text()->starts_with("XLMRoberta") &&
      named.text() != "PreTrainedTokenizerFast") {
    named.refuse("and sentencepiece.bpe.model is read as XLM-R's; add tokenizer.json",
                 ErrorCode::Unsupported);
  }
  Vocabulary vocabulary = vocabulary_for(*read, Algorithm::Unigram, folder);
  // fairseq puts four tokens in the place of SentencePiece's first three, and the mask last.
  std::int64_t id = 0;
  const auto put_special = [&](const Role& role, const char* text) {
    vocabulary.ids[role.in_gguf] = id;
    vocabulary.put(id++, {.text = text, .type = TokenType::Control});
  };
  put_special(kBos, "<s>");
  put_special(kPadding, "<pad>");
  put_special(kEos, "</s>");
  put_special(kUnknown, "<unk>");
  for (std::size_t piece = 3; piece < read->pieces.size(); ++piece) {
    vocabulary.put(id++, std::move(read->pieces[piece]));
  }
  put_special(kMask, "<mask>");
  vocabulary.adds_bos = vocabulary.adds_eos = vocabulary.adds_separator = true;
  add_tokens_of_side_files(vocabulary, folder, false);
  return vocabulary;
}

bool copy_scores(Vocabulary& vocabulary, const Folder& folder) {
  const std::optional<PieceModel> read = read_piece_model(folder);
  if (!read || read->algorithm != kBpePieces) return false;
  std::vector<Token>& tokens = vocabulary.tokens;
  for (std::size_t id = 0; id < tokens.size(); ++id) {
    if (tokens[id].type != TokenType::Normal) continue;
    if (id >= read->pieces.size() || tokens[id].text != read->pieces[id].text) return false;
  }
  for (std::size_t id = 0; id < std::min(tokens.size(), read->pieces.size()); ++id) {
    tokens[id].score = read->pieces[id].score;
  }
  return true;
}

}  // namespace loadstone::models::tokenizer
