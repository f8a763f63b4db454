#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "loadstone/cxx20.h"

// Loadstone reads every string that names a file as UTF-8. On Windows, `std::filesystem::path`
// would read it in the code page of the machine.

namespace loadstone::detail {

inline std::filesystem::path path_from_utf8(std::string_view text) {
  return std::u8string(text.begin(), text.end());
}

inline std::string to_utf8(const std::filesystem::path& path) {
  const std::u8string text = path.u8string();
  return {text.begin(), text.end()};
}

}  // namespace loadstone::detail
