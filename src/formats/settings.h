#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "loadstone/error.h"

namespace loadstone::formats {

template <class Key, class Value, class Less, class Allocator>
struct MapWithKeyOrder;

/// A place in a JSON config, which may hold nothing. Its errors name the file and the key.
class Settings {
 public:
  /// Takes an object as Python's `json` writes one, `Infinity` and `NaN` included.
  static Settings parse(std::string_view text, std::string file);

  /// Throws if this holds anything but an object or null.
  Settings operator[](std::string_view key) const;
  /// Whether the key is there, even if it holds null.
  bool exists() const noexcept { return value_ != nullptr; }
  bool is_set() const noexcept;
  bool is_object() const noexcept;
  /// Missing, null, `{}` or `[]`.
  bool is_empty() const noexcept;
  /// Empty, or false.
  bool is_off() const noexcept;
  bool is_list() const noexcept;
  bool is_text() const noexcept;

  // Each gives nothing for a missing key or null, and throws for a value of another type.

  std::optional<std::string> text() const;
  std::optional<bool> flag() const;
  std::optional<double> number() const;
  std::optional<std::int64_t> integer(std::int64_t least, std::int64_t most) const;
  std::vector<Settings> items() const;
  /// The value as JSON with no spaces, or `null` for a missing key.
  std::string json() const;
  /// An object's, sorted.
  std::vector<std::string> keys() const;
  std::vector<std::string> keys_as_written() const;

  /// Throws `config.json: head_dim is "x", ` and then `fault`.
  [[noreturn]] void refuse(std::string_view fault, ErrorCode code = ErrorCode::Malformed) const;
  const std::string& file() const noexcept;
  std::uint64_t file_size() const noexcept;

 private:
  struct Document;
  using Value = nlohmann::basic_json<MapWithKeyOrder>;

  Settings(std::shared_ptr<const Document> document, const Value* value, std::string path)
      : document_(std::move(document)), value_(value), path_(std::move(path)) {}

  std::shared_ptr<const Document> document_;
  const Value* value_;
  std::string path_;
};

}  // namespace loadstone::formats
