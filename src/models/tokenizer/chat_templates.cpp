#include "models/tokenizer/chat_templates.h"

#include <algorithm>
#include <cctype>

#include "core/messages.h"
#include "engine/catalog.h"
#include "formats/sets/side_files.h"
#include "models/tokenizer/file_kinds.h"
#include "models/tokenizer/to_gguf/folder.h"

namespace loadstone::models::tokenizer {
namespace {

using Templates = std::map<std::string, std::string>;

constexpr const char* kDefault = "default";
constexpr const char* kTemplateFile = "chat_template.jinja";

/// A template's name with only letters, digits and underscores, which is safe in a key or a path.
std::string as_word(std::string name) {
  std::ranges::replace_if(name, [](unsigned char byte) { return std::isalnum(byte) == 0; }, '_');
  return name;
}

Templates templates_in_files(const Checkpoint& model) {
  Templates templates;
  if (auto file = model.side_file(kTemplateFile)) {
    templates[kDefault] = std::move(file->content);
  }
  const formats::Description& description = engine::Catalog::of(model).origin().description;
  for (const Path name : formats::side_file_names(description, kTemplateFolder)) {
    if (name.extension() != ".jinja") continue;
    if (auto file = model.side_file(name.text())) {
      templates[name.stem()] = std::move(file->content);
    }
  }
  return templates;
}

/// One template, or a list of names and templates.
Templates templates_in(const formats::Settings& entry) {
  if (!entry.is_set()) return {};
  if (!entry.is_list()) return {{kDefault, *entry.text()}};
  Templates templates;
  for (const formats::Settings& item : entry.items()) {
    if (!item["name"].is_set() || !item["template"].is_set()) item.refuse("not a named template");
    templates[*item["name"].text()] = *item["template"].text();
  }
  return templates;
}

}  // namespace

Metadata chat_template_keys(const Checkpoint& model, const formats::Settings& tokenizer_config) {
  Templates templates = templates_in_files(model);
  if (templates.empty()) templates = templates_in(tokenizer_config["chat_template"]);
  if (templates.empty()) {
    templates = templates_in(side_settings(model, "chat_template.json")["chat_template"]);
  }
  Metadata metadata;
  MetadataValue::List names;
  for (const auto& [name, text] : templates) {
    std::string key = kTemplateKey;
    if (name != kDefault) {
      std::string word = as_word(name);
      key.append(".").append(word);
      names.emplace_back(std::move(word));
    }
    if (!metadata.emplace(key, text).second) {
      fail(ErrorCode::DuplicateName, "{}: two chat templates would have the key {}", model.name(),
           key);
    }
  }
  if (!names.empty()) metadata["tokenizer.chat_templates"] = std::move(names);
  return metadata;
}

formats::MadeFiles chat_template_files(const Metadata& metadata) {
  const std::string named = std::string(kTemplateKey) + '.';
  formats::MadeFiles files;
  for (const auto& [key, value] : metadata) {
    const auto* text = std::get_if<std::string>(&value.value());
    if (text == nullptr) continue;
    if (key == kTemplateKey) {
      files[kTemplateFile] = *text;
    } else if (key.starts_with(named)) {
      files[fmt::format("{}/{}.jinja", kTemplateFolder, as_word(key.substr(named.size())))] = *text;
    }
  }
  return files;
}

}  // namespace loadstone::models::tokenizer
