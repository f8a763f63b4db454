#include "core/json_text.h"

#include <re2/re2.h>

#include <nlohmann/json.hpp>

#include "core/messages.h"

namespace loadstone {

std::string json_string(std::string_view text) {
  try {
    return nlohmann::json(text).dump();
  } catch (const nlohmann::json::type_error&) {
    fail(ErrorCode::Unsupported, "{} is not valid UTF-8, which JSON requires", in_quotes(text));
  }
}

std::string json_number(double number) { return nlohmann::json(number).dump(); }

std::string with_non_finite_numbers_quoted(std::string json) {
  static const RE2 word("Infinity|NaN", RE2::Latin1);  // Far quicker to look for.
  static const RE2 string_or_word(R"re("((?:[^"\\]|\\.)*)"|(-?Infinity|NaN))re", RE2::Latin1);
  if (RE2::PartialMatch(json, word)) RE2::GlobalReplace(&json, string_or_word, R"("\1\2")");
  return json;
}

}  // namespace loadstone
