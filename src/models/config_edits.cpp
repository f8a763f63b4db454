#include "models/config_edits.h"

#include <nlohmann/json.hpp>

#include "models/blocks/keys.h"
#include "models/model.h"
#include "schemes/config_entries.h"

namespace loadstone::models {

std::string config_untied(const SideFile& config) {
  return formats::edited_json(config, [](formats::Json& members) {
    for (formats::Json* model : schemes::models_in(members))
      (*model)[std::string(keys::kTied.key)] = false;
  });
}

std::string config_with_vocabulary_size(const SideFile& config, std::int64_t size) {
  const std::string key(keys::kVocabSize.key);
  return formats::edited_json(config, [&](formats::Json& members) {
    (*schemes::models_in(members).front())[key] = size;
    if (members.contains(key)) members[key] = size;
  });
}

std::string config_of_classifier(const SideFile& config, const Family& family,
                                 std::int64_t labels) {
  return formats::edited_json(config, [&](formats::Json& members) {
    members["architectures"] = {std::string(family.class_stem()) + "ForSequenceClassification"};
    if (std::ssize(formats::member(members, "id2label")) == labels) return;
    for (const char* key : {"id2label", "label2id", "num_labels"}) members.erase(key);
    for (std::int64_t i = 0; i < labels; ++i)
      members["id2label"][std::to_string(i)] = "LABEL_" + std::to_string(i);
  });
}

std::string config_with_quantization(const SideFile& config, const engine::Catalog& catalog) {
  return formats::edited_json(config, [&](formats::Json& members) {
    schemes::describe_quantization(members, catalog);
    if (!formats::member(members, "model_type").is_string()) return;
    const Family* family = family_in(formats::Settings::parse(config.content, config.name));
    if (family == nullptr) return;
    formats::Json& model = *schemes::models_in(members).front();
    for (const KeyRow& row : family->keys) {
      formats::Json value = formats::member(model, std::string(row.other_spelling).c_str());
      if (!row.other_spelling.empty() && !value.is_null())
        model.emplace(std::string(row.spelling()), std::move(value));
    }
  });
}

std::string config_with_dtype(std::string_view config, DType dtype) {
  return formats::with_strings_edited(config, [&](std::string_view key, std::string_view value) {
    if (value.starts_with("torch.")) value.remove_prefix(value.find('.') + 1);
    const bool names_float =
        (key == "dtype" || key == "torch_dtype") &&
        (value == "bfloat16" || value == "float16" || value == "float32" || value == "float64");
    return names_float ? std::optional<std::string>(dtype_info(dtype).long_name) : std::nullopt;
  });
}

}  // namespace loadstone::models
