#include "ops/tokenizer/borrower.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "engine/catalog.h"
#include "formats/json_edit.h"
#include "formats/sets/side_files.h"
#include "models/gguf/model_keys.h"
#include "models/model.h"
#include "models/tokenizer/chat_templates.h"
#include "models/tokenizer/to_gguf/folder.h"
#include "ops/tokenizer/token_ids.h"

namespace loadstone::ops {
namespace {

using engine::Catalog;
using models::tokenizer::kGenerationConfigFile;
using models::tokenizer::kind_of_file;
using models::tokenizer::kTokenizerConfigFile;
using models::tokenizer::side_settings;

constexpr const char* kProcessorFile = "processor_config.json";

/// transformers 5 saves each part of a processor inside its config, and prefers that to the file.
struct ProcessorPart {
  const char* key;
  const char* file;
};
constexpr std::array kProcessorParts{
    ProcessorPart{"image_processor", "preprocessor_config.json"},
    ProcessorPart{"feature_extractor", "preprocessor_config.json"},
    ProcessorPart{"video_processor", "video_preprocessor_config.json"}};

Checkpoint files_of_folder(const io::Place& folder, const Checkpoint& model) {
  const Catalog& catalog = Catalog::of(model);
  formats::Description description;
  description.place = folder.path;
  description.model_folder = folder;
  description.limits = catalog.origin().description.limits;
  return catalog.view(std::move(description), {});
}

/// What `read` gives, or an empty value for damaged files, which may be why others are given.
template <class Read>
auto unless_damaged(Read read) -> decltype(read()) {
  try {
    return read();
  } catch (const Error& error) {
    using enum ErrorCode;
    if (std::ranges::count(std::array{Malformed, Truncated, ShapeMismatch, DuplicateName},
                           error.code()) == 0) {
      throw;
    }
    return {};
  }
}

/// A JSON file's members, apart from those that tell only how it was saved.
std::map<std::string, std::string> members_that_matter(const Checkpoint& files,
                                                       const std::string& name) {
  const formats::Settings settings = side_settings(files, name);
  std::map<std::string, std::string> members;
  for (const std::string& key : settings.keys()) {
    if (key.starts_with('_') || key == "transformers_version") continue;
    members[key] = settings[key].json();
  }
  return members;
}

bool has_same_members(const Checkpoint& offer, const Checkpoint& before, const std::string& name) {
  return members_that_matter(offer, name) ==
         unless_damaged([&] { return members_that_matter(before, name); });
}

Metadata chat_templates_of(const Checkpoint& files) {
  return models::tokenizer::chat_template_keys(files, side_settings(files, kTokenizerConfigFile));
}

std::optional<std::int64_t> rows_of_embedding(const Checkpoint& model) {
  std::string name = models::gguf::kEmbeddingTensor;
  if (!model.contains(name)) name = models::Model(model).ties().value_or(models::Ties()).embedding;
  if (!model.contains(name) || model.info(name).shape.size() != 2) return std::nullopt;
  return model.info(name).shape.front();
}

}  // namespace

FileBorrower::FileBorrower(Checkpoint model, const io::Place& folder)
    : model_(std::move(model)),
      description_(Catalog::of(model_).origin().description),
      folder_{folder.store, folder.store->absolute(folder.path)},
      offer_(files_of_folder(folder_, model_)),
      offered_(models::tokenizer::prompting_files(Catalog::of(offer_).origin().description)) {}

bool FileBorrower::offers(Kind kind) const {
  return std::ranges::count(offered_, kind, kind_of_file) != 0;
}

bool FileBorrower::take_generation_config() {
  if (!offers(Kind::GenerationConfig) ||
      has_same_members(offer_, files_before(), kGenerationConfigFile)) {
    return false;
  }
  borrow(Kind::GenerationConfig);
  return true;
}

bool FileBorrower::take_tokenizer(bool even_if_same) {
  if (!offers(Kind::Tokens) && !offers(Kind::Settings)) return false;
  if (!even_if_same && has_same_bytes(Kind::Tokens) && has_same_bytes(Kind::Settings)) return false;
  TokenizerChange change;
  change.old = unless_damaged([&] { return models::tokenizer::read_outline(files_before()); });
  change.rows = rows_of_embedding(model_);
  const formats::Description untouched = description_;
  // Tokens that come with no config keep the model's, if each id that it names is still right.
  const bool keeps_settings =
      !offers(Kind::Tokens) ||
      (!offers(Kind::Settings) && models::tokenizer::read_outline(offer_).extends(change.old));
  borrow_tokenizer(keeps_settings);
  change.now = models::tokenizer::read_outline(files_now());
  if (!even_if_same && change.now.is_same_as(change.old)) {
    description_ = untouched;
    return false;
  }
  check_rows_for_tokens(change, model_);

  const Checkpoint files = files_now();
  const auto set_ids = [&](const std::string& name, IdsOf ids_of, SingleEos single_eos) {
    const std::optional<SideFile> file = files.side_file(name);
    if (!file) return false;
    if (auto text = with_token_ids(*file, change, ids_of, single_eos)) {
      description_.made_files[name] = std::move(*text);
    }
    return true;
  };
  const bool has_generation_config =
      set_ids(kGenerationConfigFile,
              offers(Kind::GenerationConfig) ? IdsOf::NewTokenizer : IdsOf::OldTokenizer,
              SingleEos::StillStops);
  // Without a generation config, transformers stops at the tokens that the config names.
  set_ids(std::string(formats::kConfigFile), IdsOf::OldTokenizer,
          has_generation_config ? SingleEos::IsReplaced : SingleEos::StillStops);
  return true;
}

bool FileBorrower::take_chat_templates() {
  const Metadata offered = chat_templates_of(offer_);
  const bool may_be_lost = description_.borrowed_files.contains(kTokenizerConfigFile) ||
                           description_.withdrawn_files.contains(kTokenizerConfigFile);
  if (offered.empty() && !may_be_lost) return false;
  const Metadata old = unless_damaged([&] { return chat_templates_of(files_before()); });
  if (offered.empty() || offered == old) {
    if (chat_templates_of(files_now()) != old) {
      description_.made_files.merge(models::tokenizer::chat_template_files(old));
    }
    return false;
  }
  withdraw(Kind::ChatTemplate);
  borrow(Kind::ChatTemplate);
  if (!description_.borrowed_files.contains(kTokenizerConfigFile)) {
    erase_member(kTokenizerConfigFile, "chat_template");
  }
  // Tokenizers and processors each have an older place for templates, and both read these files.
  const auto is_jinja = [](const std::string& name) { return name.ends_with(".jinja"); };
  if (std::ranges::none_of(offered_, is_jinja)) {
    for (auto& [name, text] : models::tokenizer::chat_template_files(offered)) {
      description_.withdrawn_files.erase(name);
      description_.borrowed_files[name] = folder_;
      description_.made_files[name] = std::move(text);
    }
  }
  return true;
}

bool FileBorrower::take_processor() {
  const auto is_new = [&](const std::string& name) {
    return kind_of_file(name) == Kind::Processor && !has_same_members(offer_, files_before(), name);
  };
  if (std::ranges::none_of(offered_, is_new)) return false;
  const formats::Settings whole = side_settings(offer_, kProcessorFile);
  for (const ProcessorPart& part : kProcessorParts) {
    if (whole[part.key].is_set()) withdraw(part.file);
    if (std::ranges::count(offered_, part.file) != 0) erase_member(kProcessorFile, part.key);
  }
  borrow(Kind::Processor);
  return true;
}

Checkpoint FileBorrower::result() const {
  return Catalog::of(model_).view(description_, Catalog::of(model_).entries());
}

Checkpoint FileBorrower::files_now() const { return Catalog::of(model_).view(description_, {}); }

const Checkpoint& FileBorrower::files_before() {
  if (before_) return *before_;
  formats::Description description = Catalog::of(model_).origin().description;
  description.made_files.merge(std::exchange(description.deferred_files, {}).make_named({}));
  return before_.emplace(Catalog::of(model_).view(std::move(description), {}));
}

bool FileBorrower::has_same_bytes(Kind kind) {
  return std::ranges::all_of(offered_, [&](const std::string& name) {
    if (kind_of_file(name) != kind) return true;
    const std::optional<SideFile> own =
        unless_damaged([&] { return files_before().side_file(name); });
    const std::optional<SideFile> other = offer_.side_file(name);
    return own && other && own->content == other->content;
  });
}

void FileBorrower::borrow(Kind kind) {
  for (const std::string& name : offered_) {
    if (kind_of_file(name) != kind) continue;
    withdraw(name);
    description_.withdrawn_files.erase(name);
    description_.borrowed_files[name] = folder_;
  }
}

void FileBorrower::withdraw(const std::string& name) {
  description_.made_files.erase(name);
  description_.borrowed_files.erase(name);
  std::erase(description_.deferred_files.names, name);
  description_.withdrawn_files.insert(name);
}

void FileBorrower::withdraw(Kind kind) {
  for (const std::string& name : models::tokenizer::prompting_files(description_)) {
    if (kind_of_file(name) == kind) withdraw(name);
  }
}

void FileBorrower::borrow_tokenizer(bool keeps_settings) {
  if (offers(Kind::Tokens)) withdraw(Kind::Tokens);
  if (!keeps_settings) withdraw(Kind::Settings);
  if (std::ranges::count(offered_, kTokenizerConfigFile) != 0) {
    withdraw(models::tokenizer::kSpecialTokensFile);
  }
  for (const Kind kind : {Kind::Tokens, Kind::Settings, Kind::Code}) borrow(kind);
  if (!offers(Kind::Tokens)) return;
  // The deferred files that are left are small. Making them again would cost as much as making the
  // old tokenizer, and repeat the warnings about that.
  for (const std::string& name : std::exchange(description_.deferred_files, {}).names) {
    if (std::optional<SideFile> file = files_before().side_file(name)) {
      description_.made_files.emplace(name, std::move(file->content));
    }
  }
}

void FileBorrower::erase_member(const char* file, const char* key) {
  const Checkpoint files = files_now();
  if (!side_settings(files, file)[key].exists()) return;
  description_.made_files[file] = formats::edited_json(
      *files.side_file(file), [&](formats::Json& members) { members.erase(key); });
}

}  // namespace loadstone::ops
