#include "schemes/config_entries.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <set>

#include "core/messages.h"
#include "schemes/scaled_weight.h"

namespace loadstone::schemes {
namespace {

using formats::Json;
using formats::member;

/// Where InternVL and DeepSeek-VL have their text model's config, which may declare the scheme.
constexpr std::array kInnerConfigs{"llm_config", "language_config"};
constexpr std::array kQuantizationKeys{"quantization", "quantization_config", "compression_config"};

/// The objects in the config that may describe the quantisation.
std::vector<Json*> holders_in(Json& config) {
  std::vector<Json*> holders = models_in(config);
  for (const char* key : kInnerConfigs) {
    if (member(config, key).is_object()) holders.push_back(&config[key]);
  }
  return holders;
}

/// Adds the modules of the plain matrices to a list of those that are not quantised.
void list_plain_modules(Json& list, const Catalog& catalog) {
  if (!list.is_array()) list = Json::array({"lm_head"});  // transformers' default.
  std::set<Json> listed(list.begin(), list.end());
  for (const TensorInfo& info : catalog.entries().infos) {
    if (!info.quantization.empty() || info.shape.size() != 2 || !info.name.ends_with(".weight")) {
      continue;
    }
    const std::string module(module_of(info.name));
    if (listed.emplace(module).second) list.push_back(module);
  }
}

/// The first weight whose scheme writes the config's entries itself. Null if there is none.
const ScaledWeight* self_describing_weight(const Catalog& catalog) {
  for (std::size_t i = 0; i < catalog.size(); ++i) {
    if (catalog.info(i).quantization.empty()) continue;
    const ScaledWeight* weight = ScaledWeight::of(catalog.step(i));
    if (weight != nullptr && weight->scheme().describe != nullptr) return weight;
  }
  return nullptr;
}

bool has_scaled_weights(const Catalog& catalog) {
  return std::ranges::any_of(catalog.entries().infos, has_scales);
}

/// The scheme that the model declares, if it still has weights of that declaration.
const Scheme* lasting_scheme(const Catalog& catalog) {
  if (!has_scaled_weights(catalog) || self_describing_weight(catalog) != nullptr) return nullptr;
  return Declarations(catalog.shared_origin()).scheme();
}

std::string_view plain_modules_key(const Catalog& catalog, const Json& settings) {
  const Scheme* scheme = lasting_scheme(catalog);
  if (scheme == nullptr || scheme->decode == nullptr)
    return settings.contains("config_groups") ? "ignore" : "modules_to_not_convert";
  if (!scheme->plain_modules_key.empty()) return scheme->plain_modules_key;
  fail(ErrorCode::Unsupported,
       "{}: only some of its {} weights are decoded, which no config describes; dequantize them "
       "all, as --dequantize does with no --keep",
       catalog.place(), scheme->name);
}

}  // namespace

std::vector<Json*> models_in(Json& config) {
  if (!member(config, kTextConfig).is_object()) return {&config};
  return {&config[kTextConfig], &config};
}

std::optional<formats::Settings> quantization_in(const formats::Settings& config) {
  for (const formats::Settings& model :
       {config, config[kTextConfig], config[kInnerConfigs[0]], config[kInnerConfigs[1]]}) {
    if (!model.is_object()) continue;
    for (const char* key : kQuantizationKeys) {
      if (model[key].is_object()) return model[key];
    }
  }
  return std::nullopt;
}

void remove_quantization(Json& config) {
  for (Json* model : holders_in(config)) {
    for (const char* key : kQuantizationKeys) {
      model->erase(key);
    }
  }
}

bool has_outdated_quantization(const Catalog& catalog) {
  if (catalog.entries().scales_changed) return true;
  for (std::size_t i = 0; i < catalog.size(); ++i) {
    if (catalog.info(i).quantization.empty()) continue;
    const ScaledWeight* weight = ScaledWeight::of(catalog.step(i));
    if (weight != nullptr && weight->scheme().config_names_weights &&
        weight->parts().name != catalog.info(i).name) {
      return true;
    }
  }
  return false;
}

void describe_quantization(Json& config, const Catalog& catalog) {
  if (!has_scaled_weights(catalog)) return remove_quantization(config);
  if (const ScaledWeight* weight = self_describing_weight(catalog))
    return weight->scheme().describe(config, catalog);
  const std::string key(
      plain_modules_key(catalog, member(*models_in(config).back(), "quantization_config")));
  for (Json* model : holders_in(config)) {
    if (member(*model, "quantization_config").is_object())
      list_plain_modules((*model)["quantization_config"][key], catalog);
  }
}

std::optional<SideFile> edited_settings_file(const Catalog& catalog) {
  const Scheme* scheme = catalog.entries().scales_changed ? lasting_scheme(catalog) : nullptr;
  if (scheme == nullptr || scheme->plain_modules_in_side_file.empty()) return std::nullopt;
  const std::optional<SideFile> file = catalog.origin().side_file(scheme->side_file);
  if (!file) return std::nullopt;
  const Json::json_pointer list{std::string(scheme->plain_modules_in_side_file)};
  return SideFile{std::string(scheme->side_file), formats::edited_json(*file, [&](Json& settings) {
                    const Json::json_pointer parent = list.parent_pointer();
                    if (settings.contains(parent) && settings[parent].is_object())
                      list_plain_modules(settings[list], catalog);
                  })};
}

std::vector<std::string> outdated_side_files(const Catalog& catalog) {
  std::vector<std::string> names;
  if (!catalog.entries().scales_changed) return names;
  const Scheme* lasting = lasting_scheme(catalog);
  for (const Scheme& scheme : all_schemes()) {
    if (!scheme.side_file.empty() && &scheme != lasting) names.emplace_back(scheme.side_file);
  }
  return names;
}

}  // namespace loadstone::schemes
