// Which token plays each role, and which tokens end a reply.

#include <algorithm>
#include <array>

#include "formats/sets/side_files.h"
#include "models/tokenizer/stops.h"
#include "models/tokenizer/to_gguf/folder.h"

namespace loadstone::models::tokenizer {
namespace {

using formats::Settings;

class SpecialTokens {
 public:
  SpecialTokens(Vocabulary& vocabulary, const Folder& folder)
      : vocabulary_(vocabulary),
        folder_(folder),
        by_text_{folder.config, side_settings(folder.model, "special_tokens_map.json")} {
    const Settings config = side_settings(folder.model, formats::kConfigFile);
    by_id_ = {config, config["text_config"], side_settings(folder.model, "generation_config.json")};
  }

  void find() {
    find_role(kBos, vocabulary_.adds_bos);
    find_role(kEos, vocabulary_.adds_eos);
    find_role(kUnknown);
    find_role(kPadding);
    if (is_encoder()) find_encoder_roles();
    for (const Settings& settings : by_text_) {
      for (const char* key : {"additional_special_tokens", "extra_special_tokens"}) {
        mark_all(settings[key]);
      }
    }
    settle_end(kBos, vocabulary_.adds_bos);
    settle_end(kEos, vocabulary_.adds_eos);
    mark_unknown_token();
    if (!vocabulary_.id_of(kEos)) find_eos_by_text();
    find_stops();
  }

 private:
  std::optional<std::int64_t> id_of(const Settings& entry) const {
    return vocabulary_.find(token_text(entry).value_or(""));
  }

  /// The token that a config names by its text, which transformers then takes as special.
  std::optional<std::int64_t> mark(const Settings& entry) {
    const std::optional<std::int64_t> id = id_of(entry);
    if (id) vocabulary_.add(*id, std::string(vocabulary_.tokens[*id].text), true);
    return id;
  }

  /// Added tokens stay as they are. Such a list may name a line break, and llama.cpp prints no
  /// special token.
  void mark_all(const Settings& entries) {
    const auto mark_if_plain = [&](const Settings& entry) {
      const std::optional<std::int64_t> id = id_of(entry);
      if (id && vocabulary_.tokens[*id].type == TokenType::Normal) mark(entry);
    };
    if (entries.is_object()) {
      for (const std::string& key : entries.keys()) mark_if_plain(entries[key]);
    } else {
      for (const Settings& entry : entries.items()) mark_if_plain(entry);
    }
  }

  /// Configs give one id or a list, and some give -1 for none.
  std::vector<std::int64_t> ids_of(const Role& role) const {
    std::vector<std::int64_t> ids;
    for (const Settings& settings : by_id_) {
      const Settings entry = settings[fmt::format("{}_token_id", role.in_folder)];
      for (const Settings& each : entry.is_list() ? entry.items() : std::vector{entry}) {
        const std::int64_t id = each.integer(INT32_MIN, INT32_MAX).value_or(-1);
        if (id >= 0 && id < std::ssize(vocabulary_.tokens)) ids.push_back(id);
      }
    }
    return ids;
  }

  Settings named_in(std::size_t config, const Role& role) const {
    return by_text_.at(config)[fmt::format("{}_token", role.in_folder)];
  }

  /// Where the tokenizer itself adds a token to each text, that one keeps the role.
  void find_role(const Role& role, bool is_added = false) {
    std::optional<std::int64_t> named = mark(named_in(0, role));
    if (!named) named = mark(named_in(1, role));
    if (named && std::string_view(role.in_gguf) == kEos.in_gguf) stops_.push_back(*named);
    if (named && !(is_added && vocabulary_.has_template)) vocabulary_.ids[role.in_gguf] = *named;
    if (const std::vector<std::int64_t> ids = ids_of(role); !ids.empty()) {
      vocabulary_.ids.try_emplace(role.in_gguf, ids.front());
    }
  }

  /// A decoder's config may name a separator or a mask too, and llama.cpp has no use for those.
  bool is_encoder() const {
    const auto is_named = [&](const Role& role, const Role& as) {
      return id_of(named_in(0, role)) == vocabulary_.id_of(as);
    };
    return vocabulary_.is_encoder_algorithm() || vocabulary_.id_of(kSeparator) ||
           (vocabulary_.adds_bos && vocabulary_.adds_eos && is_named(kClassifier, kBos) &&
            is_named(kSeparator, kEos));
  }

  /// The configs of BERT and XLM-R name no token, and leave each to the tokenizer's class.
  void find_encoder_roles() {
    const auto fall_back = [&](const Role& role, std::initializer_list<const char*> texts) {
      for (const char* text : texts) {
        const std::optional<std::int64_t> id = vocabulary_.find(text);
        if (!id || !vocabulary_.ids.try_emplace(role.in_gguf, *id).second) continue;
        vocabulary_.add(*id, text, true);
      }
    };
    if (const auto eos = vocabulary_.id_of(kEos); eos && vocabulary_.adds_eos) {
      vocabulary_.ids[kSeparator.in_gguf] = *eos;
    }
    find_role(kClassifier, vocabulary_.adds_bos);
    find_role(kSeparator, vocabulary_.adds_eos);
    find_role(kMask);
    fall_back(kClassifier, {"[CLS]", "<s>"});
    fall_back(kSeparator, {"[SEP]", "</s>"});
    fall_back(kUnknown, {"[UNK]", "<unk>"});
    fall_back(kPadding, {"[PAD]", "<pad>"});
    fall_back(kMask, {"[MASK]", "<mask>"});
    if (const auto separator = vocabulary_.id_of(kSeparator)) {
      vocabulary_.ids.try_emplace(kEos.in_gguf, *separator);
    }
    if (vocabulary_.algorithm == Algorithm::WordPiece) {
      for (const Role& role : {kClassifier, kSeparator}) require(role, "adds it to every text");
    }
    if (vocabulary_.is_encoder_algorithm()) require(kUnknown, "gives it for unknown words");
  }

  void require(const Role& role, const char* use) const {
    if (!vocabulary_.id_of(role)) named_in(0, role).refuse(fmt::format("and llama.cpp {}", use));
  }

  /// As in transformers, a config cannot have a token added that the tokenizer lacks.
  void settle_end(const Role& role, bool& is_added) {
    if (is_added) require(role, "is to add it to every text");
    if (!vocabulary_.id_of(role)) return;
    let_config_win(vocabulary_, folder_, fmt::format("add_{}_token", role.in_folder).c_str(),
                   is_added);
  }

  void mark_unknown_token() {
    const std::optional<std::int64_t> id = vocabulary_.id_of(kUnknown);
    if (id && (vocabulary_.algorithm == Algorithm::SentencePiece ||
               vocabulary_.algorithm == Algorithm::Unigram)) {
      vocabulary_.tokens[*id].type = TokenType::Unknown;
    }
  }

  /// Without an EOS, llama.cpp takes a fixed id for one. In a byte-level BPE that is the comma's.
  void find_eos_by_text() {
    std::vector<std::int64_t> known = stops_by_text(vocabulary_.tokens);
    std::erase_if(known, [&](std::int64_t id) { return !vocabulary_.tokens[id].is_added(); });
    if (known.empty()) {
      vocabulary_.warn("no config names an eos_token, so llama.cpp may stop at an ordinary token");
    } else {
      vocabulary_.ids[kEos.in_gguf] = known.front();
    }
  }

  void find_stops() {
    std::ranges::copy(ids_of(kEos), std::back_inserter(stops_));
    std::vector<std::int64_t> others;
    for (const std::int64_t id : stops_) {
      if (id != vocabulary_.id_of(kEos) && std::ranges::count(others, id) == 0 &&
          stop_text(vocabulary_.tokens[id].text) != StopText::Implied) {
        others.push_back(id);
      }
    }
    if (others.size() > kStopRoles.size()) {
      const std::vector<std::int64_t> known = stops_by_text(vocabulary_.tokens);
      std::erase_if(others, [&](std::int64_t id) { return std::ranges::count(known, id) != 0; });
    }
    for (std::size_t i = 0; i < others.size(); ++i) {
      if (i < kStopRoles.size()) {
        vocabulary_.ids[kStopRoles.at(i)] = others[i];
        continue;
      }
      vocabulary_.warnings.push_back(
          stop_without_key(folder_.model.name(), vocabulary_.tokens[others[i]].text));
    }
  }

  Vocabulary& vocabulary_;
  const Folder& folder_;
  std::array<Settings, 2> by_text_;
  std::vector<Settings> by_id_;
  std::vector<std::int64_t> stops_;
};

}  // namespace

void find_special_tokens(Vocabulary& vocabulary, const Folder& folder) {
  SpecialTokens(vocabulary, folder).find();
}

}  // namespace loadstone::models::tokenizer
