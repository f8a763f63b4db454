#include "schemes/config_entries.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "schemes/scaled_weight.h"

namespace loadstone::schemes {
namespace {

using formats::Json;
using formats::member;

/// Adds the plain matrices to the modules that the config's quantisation leaves alone.
void list_plain_modules(Json& config, const Catalog& catalog) {
  for (Json* model : models_in(config)) {
    if (!member(*model, "quantization_config").is_object()) continue;
    Json& settings = (*model)["quantization_config"];
    Json& list = settings[settings.contains("config_groups") ? "ignore" : "modules_to_not_convert"];
    if (!list.is_array()) list = Json::array({"lm_head"});  // transformers' default.
    for (const TensorInfo& info : catalog.entries().infos) {
      if (!info.quantization.empty() || info.shape.size() != 2 || !info.name.ends_with(".weight")) {
        continue;
      }
      const std::string module(module_of(info.name));
      if (std::find(list.begin(), list.end(), module) == list.end()) list.push_back(module);
    }
  }
}

}  // namespace

std::vector<Json*> models_in(Json& config) {
  if (!member(config, kTextConfig).is_object()) return {&config};
  return {&config[kTextConfig], &config};
}

std::optional<formats::Settings> quantization_in(const formats::Settings& config) {
  for (const formats::Settings& model : {config, config[kTextConfig]}) {
    for (const char* key : {"quantization", "quantization_config"}) {
      if (model[key].is_object()) return model[key];
    }
  }
  return std::nullopt;
}

void remove_quantization(Json& config) {
  for (Json* model : models_in(config)) {
    for (const char* key : {"quantization", "quantization_config", "compression_config"}) {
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
  bool has_scales = false;
  for (std::size_t i = 0; i < catalog.size(); ++i) {
    if (catalog.info(i).quantization.empty()) continue;
    has_scales = true;
    const ScaledWeight* weight = ScaledWeight::of(catalog.step(i));
    if (weight != nullptr && weight->scheme().describe != nullptr) {
      return weight->scheme().describe(config, catalog);
    }
  }
  has_scales ? list_plain_modules(config, catalog) : remove_quantization(config);
}

std::vector<std::string> outdated_side_files(const Catalog& catalog) {
  std::vector<std::string> names;
  if (!catalog.entries().scales_changed) return names;
  for (const Scheme& scheme : all_schemes()) {
    if (!scheme.side_file.empty() &&
        std::ranges::count(catalog.entries().infos, scheme.name, &TensorInfo::quantization) == 0) {
      names.emplace_back(scheme.side_file);
    }
  }
  return names;
}

}  // namespace loadstone::schemes
