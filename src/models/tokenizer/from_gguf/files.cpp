// The files that a GGUF's tokenizer becomes, and the small ones among them.

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "models/tokenizer/chat_templates.h"
#include "models/tokenizer/file_kinds.h"
#include "models/tokenizer/from_gguf/stored.h"
#include "models/tokenizer/splitters.h"
#include "models/tokenizer/stops.h"
#include "models/tokenizer/tokenizer.h"
#include "schemes/ggml/ggml.h"

namespace loadstone::models::tokenizer {
namespace {

using Json = nlohmann::json;

/// The architectures for which transformers' `AutoTokenizer` puts patterns of its own in the place
/// of those in `tokenizer.json`, whatever class the config names; and those patterns.
constexpr std::array<std::pair<std::string_view, std::string_view>, 3> kForcedSplitters{
    {{"qwen2", "qwen2"}, {"qwen35", "qwen35"}, {"qwen35moe", "qwen35"}}};

std::string architecture_of(const Metadata& metadata) {
  const auto found = metadata.find(schemes::kGgufArchitecture);
  const auto* name =
      found == metadata.end() ? nullptr : std::get_if<std::string>(&found->second.value());
  return name != nullptr ? *name : "";
}

void warn_if_overridden(Vocabulary& vocabulary, const std::string& architecture) {
  for (const auto& [forced_for, splitter] : kForcedSplitters) {
    if (architecture != forced_for || vocabulary.splitter == splitter_named(splitter)) continue;
    vocabulary.warn(
        "AutoTokenizer gives every {} model Qwen's own patterns, which are not this tokenizer's; "
        "load it with PreTrainedTokenizerFast",
        architecture);
  }
}

std::string tokenizer_config_json(const Vocabulary& vocabulary, const Metadata& metadata) {
  // This class takes `tokenizer.json` as it is, in transformers 4 and 5.
  Json config{{"tokenizer_class", "PreTrainedTokenizerFast"},
              {"clean_up_tokenization_spaces", false},
              {"model_input_names", Json::array({"input_ids", "attention_mask"})}};
  if (vocabulary.algorithm == Algorithm::WordPiece) {
    config["model_input_names"].push_back("token_type_ids");
  }
  const auto name = [&](const Role& role) {
    // transformers would match a token that is named here in the raw text.
    const std::optional<std::int64_t> id = vocabulary.id_of(role);
    config[fmt::format("{}_token", role.in_folder)] =
        id && vocabulary.tokens[*id].is_added() ? Json(vocabulary.tokens[*id].text) : Json();
  };
  std::ranges::for_each(kRoles, name);
  if (vocabulary.id_of(kSeparator)) name(kClassifier);
  const auto context = metadata.find(architecture_of(metadata) + ".context_length");
  if (context != metadata.end()) {
    if (const auto* length = std::get_if<std::uint32_t>(&context->second.value())) {
      config["model_max_length"] = *length;
    }
  }
  return config.dump(2) + '\n';
}

/// It has every token at which llama.cpp stops.
std::string generation_config_json(const Vocabulary& vocabulary, const Metadata& metadata) {
  std::set<std::int64_t> stops;
  const auto stop_at = [&](const auto& ids) { stops.insert(ids.begin(), ids.end()); };
  stop_at(stop_token_ids(metadata));
  stop_at(StoredKeys(metadata).ids({"fim_pad", "fim_rep", "fim_sep"}));
  stop_at(stops_by_text(vocabulary.tokens));
  Json config = Json::object();
  for (const Role& role : {kBos, kPadding}) {
    if (const auto id = vocabulary.id_of(role))
      config[fmt::format("{}_token_id", role.in_folder)] = *id;
  }
  if (const auto eos = vocabulary.id_of(kEos)) stops.insert(*eos);
  if (!stops.empty())
    config["eos_token_id"] = stops.size() == 1 ? Json(*stops.begin()) : Json(stops);
  return config.dump(2) + '\n';
}

formats::MadeFiles make_tokenizer_files(const Metadata& metadata, const std::string& file,
                                        const Limits& limits, const WarningCallback& on_warning) {
  formats::MadeFiles files = chat_template_files(metadata);
  std::vector<Warning> warnings;
  try {
    if (!has_tokenizer(metadata)) fail(ErrorCode::Unsupported, "{}: it has no tokenizer", file);
    Vocabulary vocabulary = read_stored_vocabulary(metadata, file, limits);
    files.emplace(kTokenizerFile, tokenizer_json(vocabulary));
    files.emplace(kTokenizerConfigFile, tokenizer_config_json(vocabulary, metadata));
    if (!vocabulary.is_encoder_algorithm()) {
      files.emplace(kGenerationConfigFile, generation_config_json(vocabulary, metadata));
    }
    warn_if_overridden(vocabulary, architecture_of(metadata));
    warnings = std::move(vocabulary.warnings);
  } catch (const Error& error) {
    warnings.push_back(
        {WarningCode::Ignored,
         fmt::format("{}; so no {} is made: take the tokenizer of the original model", error.what(),
                     kTokenizerFile)});
  }
  if (on_warning) std::ranges::for_each(warnings, on_warning);
  return files;
}

}  // namespace

formats::DeferredFiles tokenizer_files(const Metadata& metadata, const std::string& file,
                                       const Limits& limits) {
  // The copy of the metadata shares its lists.
  formats::DeferredFiles files{{kTokenizerFile, kTokenizerConfigFile, kGenerationConfigFile},
                               [metadata, file, limits](const WarningCallback& on_warning) {
                                 return make_tokenizer_files(metadata, file, limits, on_warning);
                               }};
  for (const auto& [name, text] : chat_template_files(metadata)) files.names.push_back(name);
  return files;
}

bool has_tokenizer(const Metadata& metadata) {
  return !StoredKeys(metadata).list("tokens").empty();
}

std::vector<std::int64_t> stop_token_ids(const Metadata& metadata) {
  const StoredKeys keys(metadata);
  std::vector<std::int64_t> ids = keys.ids({kEos.in_gguf, "eot", "eom"});
  const std::span<const MetadataValue> tokens = keys.list("tokens");
  for (std::int64_t id = 0; id < std::ssize(tokens); ++id) {
    const auto* text = std::get_if<std::string>(&tokens[id].value());
    if (text != nullptr && stop_text(*text) == StopText::Implied) ids.push_back(id);
  }
  std::ranges::sort(ids);
  ids.erase(std::ranges::unique(ids).begin(), ids.end());
  return ids;
}

}  // namespace loadstone::models::tokenizer
