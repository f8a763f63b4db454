#include "engine/lora/adapter_config.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/json_text.h"

namespace loadstone::engine {

AdapterConfig::AdapterConfig(std::string_view text, std::string file)
    : settings_(formats::Settings::parse(text, std::move(file))),
      root_(std::make_shared<const nlohmann::ordered_json>(
          nlohmann::ordered_json::parse(with_non_finite_numbers_quoted(std::string(text))))) {}

const nlohmann::ordered_json& AdapterConfig::value_of(const std::string& key) const {
  static const nlohmann::ordered_json missing;
  const auto found = root_->find(key);
  return found == root_->end() ? missing : *found;
}

bool AdapterConfig::is_text(const std::string& key) const { return value_of(key).is_string(); }

bool AdapterConfig::is_list(const std::string& key) const { return value_of(key).is_array(); }

std::vector<std::string> AdapterConfig::keys_of(const std::string& key) const {
  const nlohmann::ordered_json& object = value_of(key);
  if (!object.is_null() && !object.is_object()) settings_[key].refuse("not an object");
  std::vector<std::string> keys;
  for (const auto& member : object.items()) keys.push_back(member.key());
  return keys;
}

void AdapterConfig::refuse_all_but(std::initializer_list<std::string_view> known,
                                   const std::string& object) const {
  const formats::Settings settings = object.empty() ? settings_ : settings_[object];
  for (const auto& member : (object.empty() ? *root_ : value_of(object)).items()) {
    const nlohmann::ordered_json& value = member.value();
    const bool is_off = value.empty() || (value.is_boolean() && !value.get<bool>());
    if (is_off || std::ranges::count(known, member.key()) != 0) continue;
    settings[member.key()].refuse(
        "an option that this version does not apply; merge the adapter with the tool that made it",
        ErrorCode::Unsupported);
  }
}

}  // namespace loadstone::engine
