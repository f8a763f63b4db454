#include "formats/config_edits.h"

#include <re2/re2.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/json_text.h"
#include "core/messages.h"
#include "formats/settings.h"

namespace loadstone::formats {
namespace {

using Json = nlohmann::ordered_json;

template <class Edit>
std::string edited(const SideFile& config, Edit edit) {
  Settings::parse(config.content, config.name);  // For its checks.
  const std::string strict = with_non_finite_numbers_quoted(config.content);
  Json members = Json::parse(strict);
  edit(members);
  std::string text = members.dump(2) + '\n';
  static const RE2 quoted_number(R"re( "(-?Infinity|NaN)"(,?\n))re", RE2::Latin1);
  if (strict != config.content) RE2::GlobalReplace(&text, quoted_number, R"( \1\2)");
  return text;
}

/// Null if `object` is none, or has no such member.
Json member(const Json& object, const char* key) {
  return object.is_object() ? object.value(key, Json()) : Json();
}

/// The whole model's settings, and those of a multimodal model's text part.
std::vector<Json*> models_in(Json& config) {
  if (!member(config, "text_config").is_object()) return {&config};
  return {&config["text_config"], &config};
}

void remove_quantization(Json& config) {
  for (Json* model : models_in(config)) {
    for (const char* key : {"quantization", "quantization_config", "compression_config"}) {
      model->erase(key);
    }
  }
}

/// mlx-lm would use its defaults for what only `rope_parameters` and `layer_types` say.
void add_older_spellings(Json& model) {
  const auto add = [&](const char* key, const Json& value) {
    if (member(model, key).is_null() && !value.is_null()) model[key] = value;
  };
  Json rope = member(model, "rope_parameters");
  const Json local_base = member(member(rope, "sliding_attention"), "rope_theta");
  add("rope_local_base_freq", local_base);
  if (rope.contains("full_attention")) rope = member(rope, "full_attention");
  add("rope_theta", member(rope, "rope_theta"));
  if (const Json type = member(rope, "rope_type"); type.is_string() && type != "default") {
    rope.erase("rope_theta");
    add("rope_scaling", rope);
  }
  const Json layers = member(model, "layer_types");
  if (layers.is_array() && !local_base.is_null()) {
    const auto first_full = std::find(layers.begin(), layers.end(), "full_attention");
    add("sliding_window_pattern", first_full - layers.begin() + 1);
  }
}

Json mlx_settings(const MlxLayer& layer) {
  const Scaling& scaling = layer.scaling;
  Json settings{
      {"group_size", scaling.block.back()}, {"bits", scaling.bits}, {"mode", scaling.mode}};
  if (layer.has_global_scale) settings["global_scale"] = true;
  return settings;
}

}  // namespace

std::string config_untied(const SideFile& config) {
  return edited(config, [](Json& members) {
    for (Json* model : models_in(members)) (*model)["tie_word_embeddings"] = false;
  });
}

std::string config_with_vocabulary_size(const SideFile& config, std::int64_t size) {
  return edited(config, [&](Json& members) {
    (*models_in(members).front())["vocab_size"] = size;
    if (members.contains("vocab_size")) members["vocab_size"] = size;
  });
}

std::string config_without_quantization(const SideFile& config) {
  return edited(config, remove_quantization);
}

std::string config_with_plain_modules(const SideFile& config,
                                      std::span<const std::string> modules) {
  return edited(config, [&](Json& members) {
    for (Json* model : models_in(members)) {
      if (!member(*model, "quantization_config").is_object()) continue;
      Json& settings = (*model)["quantization_config"];
      Json& list =
          settings[settings.contains("config_groups") ? "ignore" : "modules_to_not_convert"];
      if (!list.is_array()) list = Json::array({"lm_head"});  // transformers' default.
      for (const std::string& module : modules) {
        if (std::find(list.begin(), list.end(), module) == list.end()) list.push_back(module);
      }
    }
  });
}

std::string config_for_mlx(const SideFile& config, std::span<const MlxLayer> layers) {
  const Json usual = mlx_settings({"", layers.back().scaling});
  Json all = usual;
  for (const MlxLayer& layer : layers) {
    if (Json own = mlx_settings(layer); own != usual) all[layer.module] = std::move(own);
  }
  return edited(config, [&](Json& members) {
    remove_quantization(members);
    for (Json* model : models_in(members)) add_older_spellings(*model);
    members["quantization"] = all;
    members["quantization_config"] = all;
  });
}

std::string config_with_dtype(std::string config, DType dtype) {
  static const RE2 entry(R"re(("(?:torch_)?dtype"\s*:\s*")(?:torch\.)?b?float\d+")re", RE2::Latin1);
  RE2::GlobalReplace(&config, entry, fmt::format("\\1{}\"", dtype_info(dtype).long_name));
  return config;
}

}  // namespace loadstone::formats
