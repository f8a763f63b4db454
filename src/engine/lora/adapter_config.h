#pragma once

#include <initializer_list>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "formats/settings.h"

namespace loadstone::engine {

/// `adapter_config.json`. Beside the settings, it knows their types and their order in the file.
class AdapterConfig {
 public:
  AdapterConfig(std::string_view text, std::string file);

  formats::Settings operator[](std::string_view key) const { return settings_[key]; }
  const std::string& file() const { return settings_.file(); }

  bool is_text(const std::string& key) const;
  bool is_list(const std::string& key) const;
  /// The keys of the object under `key`, in the file's order.
  std::vector<std::string> keys_of(const std::string& key) const;

  /// Throws for any other key that is not off: null, false or empty. `object` is the key of the
  /// object to check, or empty for the whole config.
  void refuse_all_but(std::initializer_list<std::string_view> known,
                      const std::string& object = {}) const;

 private:
  const nlohmann::ordered_json& value_of(const std::string& key) const;

  formats::Settings settings_;
  std::shared_ptr<const nlohmann::ordered_json> root_;
};

}  // namespace loadstone::engine
