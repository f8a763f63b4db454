#include "formats/json_edit.h"

#include <nlohmann/json.hpp>

#include "core/json_text.h"
#include "formats/settings.h"

namespace loadstone::formats {
namespace {

std::string_view without_quotes(std::string_view token) {
  return token.substr(1, token.size() - 2);
}

}  // namespace

std::string edited_json(const SideFile& file, const std::function<void(Json&)>& edit) {
  // It tells the numbers that were quoted for the parser from strings of the same text.
  constexpr std::string_view kNumberMark = R"(\u0000number\u0000)";
  Settings::parse(file.content, file.name);  // For its checks.
  Json members = Json::parse(with_non_finite_numbers_quoted(file.content, kNumberMark));
  edit(members);
  return with_tokens_replaced(members.dump(2) + '\n', [&](std::string_view token) {
    const bool is_number = token.front() == '"' && token.substr(1).starts_with(kNumberMark);
    return is_number ? std::optional<std::string>(without_quotes(token).substr(kNumberMark.size()))
                     : std::nullopt;
  });
}

Json member(const Json& object, const char* key) {
  return object.is_object() ? object.value(key, Json()) : Json();
}

std::string with_strings_edited(std::string_view json, const StringEditor& edit) {
  std::string_view last;
  std::string_view before_last;
  return with_tokens_replaced(json, [&](std::string_view token) {
    std::optional<std::string> value;
    if (token.front() == '"' && last == ":" && before_last.starts_with('"')) {
      value = edit(without_quotes(before_last), without_quotes(token));
    }
    before_last = std::exchange(last, token);
    return value ? std::optional(json_string(*value)) : std::nullopt;
  });
}

}  // namespace loadstone::formats
