#include "core/json_text.h"

#include <nlohmann/json.hpp>
#include <utility>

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

std::optional<std::string_view> JsonScanner::next(std::string_view text) {
  if (string_start_) return rest_of_string(text);
  for (; position_ < text.size(); ++position_) {
    switch (text[position_]) {
      case '"':
        string_start_ = position_++;
        return rest_of_string(text);
      case '[':
      case '{':
        ++depth_;
        return text.substr(position_++, 1);
      case ']':
      case '}':
        depth_ -= depth_ == 0 ? 0 : 1;
        return text.substr(position_++, 1);
      case ',':
      case ':':
        return text.substr(position_++, 1);
      case '-':
      case 'I':
      case 'N':
        for (const std::string_view word : {"-Infinity", "Infinity", "NaN"}) {
          if (!text.substr(position_).starts_with(word)) continue;
          position_ += word.size();
          return text.substr(position_ - word.size(), word.size());
        }
        break;
      default:
        break;
    }
  }
  return std::nullopt;
}

std::optional<std::string_view> JsonScanner::rest_of_string(std::string_view text) {
  for (std::size_t quote = 0; (quote = text.find('"', position_)) != std::string_view::npos;) {
    position_ = quote + 1;
    const std::size_t backslashes = quote - 1 - text.find_last_not_of('\\', quote - 1);
    if (backslashes % 2 != 0) continue;
    const std::size_t start = *std::exchange(string_start_, std::nullopt);
    return text.substr(start, position_ - start);
  }
  position_ = text.size();
  return std::nullopt;
}

std::string with_tokens_replaced(
    std::string_view json,
    const std::function<std::optional<std::string>(std::string_view token)>& replace) {
  std::string result;
  std::size_t copied = 0;
  JsonScanner scanner;
  while (const std::optional<std::string_view> token = scanner.next(json)) {
    const std::optional<std::string> text = replace(*token);
    if (!text) continue;
    const auto start = static_cast<std::size_t>(token->data() - json.data());
    result.append(json.substr(copied, start - copied)).append(*text);
    copied = start + token->size();
  }
  return result.append(json.substr(copied));
}

std::string with_non_finite_numbers_quoted(std::string json, std::string_view mark) {
  // Looking for the words is far quicker than scanning.
  if (json.find("Infinity") == std::string::npos && json.find("NaN") == std::string::npos)
    return json;
  return with_tokens_replaced(json, [&](std::string_view token) {
    const bool is_number = token.size() > 1 && token.front() != '"';
    return is_number ? std::optional(fmt::format("\"{}{}\"", mark, token)) : std::nullopt;
  });
}

}  // namespace loadstone
