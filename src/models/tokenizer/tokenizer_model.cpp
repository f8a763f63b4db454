// SentencePiece's own file, which is a protobuf message.

#include <algorithm>
#include <cmath>

#include "core/messages.h"
#include "engine/catalog.h"
#include "formats/protobuf.h"
#include "models/tokenizer/sentencepiece.h"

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
constexpr std::uint64_t kBpeAlgorithm = 2;

/// With the defaults of the fields that a file leaves out.
struct PieceModel {
  std::string file;
  std::vector<Token> pieces{};
  std::map<std::string, std::int64_t, std::less<>> ids{{"bos", 1}, {"eos", 2}};
  bool is_bpe = false;
  bool space_is_suffix = false;
  bool maps_characters = false;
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
    if (message.field() == kAlgorithm) model.is_bpe = message.integer() == kBpeAlgorithm;
    if (message.field() == kSpaceIsSuffix) model.space_is_suffix = message.integer() != 0;
    if (message.field() == kBosId) model.ids["bos"] = id();
    if (message.field() == kEosId) model.ids["eos"] = id();
    if (message.field() == kPadId) model.ids["padding"] = id();
  }
}

void read_normalizer(Message message, PieceModel& model) {
  while (message.next()) {
    if (message.field() == kCharacterMap) model.maps_characters = message.size() != 0;
    if (message.field() == kAddsSpace) model.adds_space = message.integer() != 0;
    if (message.field() == kTrimsSpaces) model.trims_spaces = message.integer() != 0;
    if (message.field() == kEscapesSpaces) model.escapes_spaces = message.integer() != 0;
  }
}

std::optional<PieceModel> read_piece_model(const Checkpoint& checkpoint) {
  std::optional<SideFile> file = checkpoint.side_file("tokenizer.model");
  if (!file) return std::nullopt;
  const SideSource source(std::move(*file));
  formats::ByteReader reader(source, 0, source.size(), "the SentencePiece model");
  formats::Budget budget(
      source, "the SentencePiece model",
      engine::Catalog::of(checkpoint).origin().description.limits.metadata_bytes);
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

void require_as_in_llama_cpp(const PieceModel& model) {
  const auto require = [&](bool holds, const char* claim, const char* instead) {
    if (!holds)
      fail(ErrorCode::Unsupported, "{}: {}, and llama.cpp {}", model.file, claim, instead);
  };
  require(model.is_bpe, "model_type is not BPE", "joins pieces as BPE does");
  require(!model.space_is_suffix, "treat_whitespace_as_suffix is true", "puts spaces first");
  require(!model.maps_characters, "it has a precompiled_charsmap", "does not normalise text");
  require(!model.trims_spaces, "remove_extra_whitespaces is true", "keeps every space");
  require(model.escapes_spaces, "escape_whitespaces is false", "replaces every space");
}

}  // namespace

std::optional<Vocabulary> read_tokenizer_model(const Checkpoint& model, std::int64_t vocab_size) {
  std::optional<PieceModel> read = read_piece_model(model);
  if (!read) return std::nullopt;
  require_as_in_llama_cpp(*read);
  Vocabulary vocabulary{.file = read->file,
                        .tokens = std::vector<Token>(vocab_size),
                        .adds_space = read->adds_space,
                        .ids = read->ids};
  const std::int64_t count = std::ssize(read->pieces);
  std::erase_if(vocabulary.ids,
                [&](const auto& id) { return id.second < 0 || id.second >= count; });
  for (std::int64_t id = 0; id < count; ++id) {
    if (read->pieces[id].type == TokenType::Unknown) vocabulary.ids["unknown"] = id;
    vocabulary.put(id, std::move(read->pieces[id]));
  }
  find_byte_tokens(vocabulary);
  return vocabulary;
}

bool copy_scores(Vocabulary& vocabulary, const Checkpoint& model) {
  const std::optional<PieceModel> read = read_piece_model(model);
  if (!read || !read->is_bpe) return false;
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
