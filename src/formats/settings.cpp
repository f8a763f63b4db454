#include "formats/settings.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <nlohmann/json.hpp>

#include "core/json_text.h"
#include "core/messages.h"
#include "loadstone/options.h"

namespace loadstone::formats {
namespace {

void check_nesting(std::string_view text, std::string_view file) {
  for (JsonScanner scanner; scanner.next(text);) {
    check_limit(file, "its nesting", scanner.depth(), Limits{}.nesting, "nesting");
  }
}

}  // namespace

/// A JSON object. `ordered_json` keeps the order too, but takes quadratic time to parse one.
template <class Key, class Value, class Less, class Allocator>
struct MapWithKeyOrder : std::map<Key, Value, Less, Allocator> {
  using std::map<Key, Value, Less, Allocator>::map;

  /// The parser adds each member by this.
  Value& operator[](const Key& key) {
    const auto [member, is_new] = this->try_emplace(key);
    if (is_new) key_order.push_back(key);
    return member->second;
  }

  std::vector<Key> key_order;
};

struct Settings::Document {
  std::string file;
  std::uint64_t file_size;
  Value root;
};

Settings Settings::parse(std::string_view text, std::string file) {
  check_nesting(text, file);
  const auto document = std::make_shared<Document>(Document{std::move(file), text.size(), nullptr});
  try {
    document->root = Value::parse(with_non_finite_numbers_quoted(std::string(text)));
  } catch (const Value::exception& error) {
    const std::string_view why = error.what();  // After the library's own "[id] ".
    fail(ErrorCode::Malformed, "{}: not valid JSON: {}", document->file,
         why.substr(why.find(' ') + 1, 300));
  }
  if (!document->root.is_object()) {
    fail(ErrorCode::Malformed, "{}: not a JSON object", document->file);
  }
  return {document, &document->root, ""};
}

const std::string& Settings::file() const noexcept { return document_->file; }

std::uint64_t Settings::file_size() const noexcept { return document_->file_size; }

bool Settings::is_set() const noexcept { return exists() && !value_->is_null(); }

bool Settings::is_object() const noexcept { return exists() && value_->is_object(); }

bool Settings::is_empty() const noexcept { return !exists() || value_->empty(); }

bool Settings::is_off() const noexcept { return is_empty() || *value_ == false; }

bool Settings::is_list() const noexcept { return exists() && value_->is_array(); }

bool Settings::is_text() const noexcept { return exists() && value_->is_string(); }

Settings Settings::operator[](std::string_view key) const {
  const Value* member = nullptr;
  if (is_set()) {
    if (!value_->is_object()) refuse("not an object");
    if (const auto found = value_->find(std::string(key)); found != value_->end()) member = &*found;
  }
  return {document_, member, (path_.empty() ? "" : path_ + '.').append(key)};
}

std::optional<std::string> Settings::text() const {
  if (!is_set()) return std::nullopt;
  if (!value_->is_string()) refuse("not a string");
  return value_->get<std::string>();
}

std::optional<bool> Settings::flag() const {
  if (!is_set()) return std::nullopt;
  if (!value_->is_boolean()) refuse("not true or false");
  return value_->get<bool>();
}

std::optional<double> Settings::number() const {
  if (!is_set()) return std::nullopt;
  if (!value_->is_number()) refuse("not a finite number");
  return value_->get<double>();
}

std::optional<std::int64_t> Settings::integer(std::int64_t least, std::int64_t most) const {
  if (!is_set()) return std::nullopt;
  const double value = value_->is_number() ? value_->get<double>() : NAN;
  if (value != std::floor(value) || value < static_cast<double>(least) ||
      value > static_cast<double>(most)) {
    refuse(fmt::format("not a whole number from {} to {}", least, grouped(most)));
  }
  return static_cast<std::int64_t>(value);
}

std::vector<Settings> Settings::items() const {
  std::vector<Settings> all;
  if (!is_set()) return all;
  if (!value_->is_array()) refuse("not a list");
  for (const Value& item : *value_) {
    all.push_back({document_, &item, fmt::format("{}[{}]", path_, all.size())});
  }
  return all;
}

std::string Settings::json() const { return exists() ? value_->dump(-1, ' ', true) : "null"; }

std::vector<std::string> Settings::keys() const {
  std::vector<std::string> all = keys_as_written();
  std::ranges::sort(all);
  return all;
}

std::vector<std::string> Settings::keys_as_written() const {
  if (!is_set()) return {};
  if (!is_object()) refuse("not an object");
  return value_->get_ref<const Value::object_t&>().key_order;
}

void Settings::refuse(std::string_view fault, ErrorCode code) const {
  constexpr std::size_t kLongest = 100;
  const std::string value = exists() ? json() : "missing";
  fail(code, "{}: {} is {}{}, {}", file(), path_, value.substr(0, kLongest),
       value.size() > kLongest ? "..." : "", fault);
}

}  // namespace loadstone::formats
