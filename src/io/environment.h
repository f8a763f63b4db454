#pragma once

#include <initializer_list>
#include <optional>
#include <string>
#include <utility>

#include "io/system/system.h"

namespace loadstone::io {

/// The first of these environment variables that is set and not empty.
inline std::optional<std::string> variable(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    std::optional<std::string> value = system::environment_variable(name);
    if (value && !value->empty()) return value;
  }
  return std::nullopt;
}

/// Replaces a first `~` with the user's folder, if that is known.
inline Path with_home(const Path& path) {
  const std::optional<std::string> home = variable({system::home_variable()});
  const bool starts_at_home = path.text() == "~" || path.text().starts_with("~/");
  return home && starts_at_home ? Path(*home + path.text().substr(1)) : path;
}

}  // namespace loadstone::io
