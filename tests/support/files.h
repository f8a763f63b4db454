#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <random>
#include <set>
#include <source_location>
#include <span>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "loadstone/error.h"
#include "loadstone/utf8.h"
#include "support/system.h"

// Files for tests, made without the library. Their bytes are held in strings.

namespace loadstone::test {

/// A new folder in `parent`, removed with all that it holds.
class TempFolder {
 public:
  TempFolder() : TempFolder(std::filesystem::temp_directory_path()) {}
  explicit TempFolder(const std::filesystem::path& parent) {
    path_ = std::filesystem::canonical(parent).generic_u8string();
    path_ = *this / ("loadstone-test-" + std::to_string(std::random_device()()));
    if (!std::filesystem::create_directory(path_))
      throw std::runtime_error(path_.string() + " exists");
  }
  TempFolder(const TempFolder&) = delete;
  TempFolder& operator=(const TempFolder&) = delete;
  ~TempFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  const std::filesystem::path& path() const { return path_; }
  /// With `/` on every system, as the library's messages have it.
  std::filesystem::path operator/(const std::filesystem::path& name) const {
    return (path_ / name).generic_u8string();
  }

 private:
  std::filesystem::path path_;
};

/// As the library's messages and lists give it.
inline std::string text_of(const std::filesystem::path& path) {
  return detail::to_utf8(path.generic_u8string());
}

/// A parent for a `TempFolder`. Thousands of saves are too slow on a disk.
inline std::filesystem::path fast_storage() {
  return std::filesystem::is_directory("/dev/shm") && is_unix()
             ? "/dev/shm"
             : std::filesystem::temp_directory_path();
}

/// Writes in place, making the folders above `path`. Returns `path`.
inline std::filesystem::path write_file(const std::filesystem::path& path, std::string_view bytes) {
  if (path.has_parent_path()) std::filesystem::create_directories(path.parent_path());
  std::ofstream file(path, std::ios::binary);
  if (!file.write(bytes.data(), std::ssize(bytes)).flush()) {
    throw std::runtime_error("cannot write " + path.string());
  }
  return path;
}

inline std::string read_file(const std::filesystem::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path.string());
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return std::move(bytes).str();
}

/// The relative paths of all files and folders below `folder`, hidden ones too.
inline std::set<std::string> list_tree(const std::filesystem::path& folder) {
  std::set<std::string> names;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    names.insert(entry.path().lexically_relative(folder).generic_string());
  }
  return names;
}

/// The values as they lie in memory: `raw<float>({1, 2})`.
template <class T>
std::string raw(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

/// For `open`, which takes a string to be a path.
inline std::vector<std::byte> to_bytes(std::string_view text) {
  const auto bytes = std::as_bytes(std::span(text));
  return {bytes.begin(), bytes.end()};
}

/// The length of `header`, then `header` and `data` as they are: unpadded and unchecked.
inline std::string safetensors_file(std::string_view header, std::string_view data = {}) {
  return raw<std::uint64_t>({header.size()}).append(header).append(data);
}

/// Expects `action` to throw an `Error` with this code, whose message holds each of `parts`.
inline void expect_error(ErrorCode code, const std::vector<std::string>& parts,
                         const std::function<void()>& action,
                         std::source_location caller = std::source_location::current()) {
  const ::testing::ScopedTrace trace(caller.file_name(), static_cast<int>(caller.line()), "called");
  try {
    action();
    ADD_FAILURE() << "no error was thrown; expected " << ::testing::PrintToString(parts);
  } catch (const Error& error) {
    EXPECT_EQ(static_cast<int>(error.code()), static_cast<int>(code)) << error.what();
    for (const std::string& part : parts) EXPECT_THAT(error.what(), ::testing::HasSubstr(part));
  }
}

}  // namespace loadstone::test
