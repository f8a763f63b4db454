#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace loadstone {

/// `text` as a JSON string, escaped as little as JSON allows. Throws if it is not UTF-8.
std::string json_string(std::string_view text);

/// The shortest text that reads back as `number`; `null` if it is not finite.
std::string json_number(double number);

/// Steps through JSON text without parsing it, for what must be known before a parser spends memory
/// and for edits that leave the rest of the text as it is. Faults are left to the parser.
class JsonScanner {
 public:
  /// The next string with its quotes, bracket, comma or colon; or Python's `NaN`, `Infinity` or
  /// `-Infinity`. Other values are passed over. Nothing at the end of the text, or at a string that
  /// does not end. A later call may give more of the same text, and goes on where this one stopped.
  std::optional<std::string_view> next(std::string_view text);
  /// How many brackets are open after the last token.
  std::size_t depth() const noexcept { return depth_; }

 private:
  std::optional<std::string_view> rest_of_string(std::string_view text);

  std::size_t position_ = 0;
  std::optional<std::size_t> string_start_;  // Set while inside a string.
  std::size_t depth_ = 0;
};

/// Puts what `replace` gives, if anything, in the place of each token, and keeps the text between.
std::string with_tokens_replaced(
    std::string_view json,
    const std::function<std::optional<std::string>(std::string_view token)>& replace);

/// Python writes `NaN` and `Infinity`, which JSON lacks. This makes strings of them, each beginning
/// with `mark`.
std::string with_non_finite_numbers_quoted(std::string json, std::string_view mark = {});

}  // namespace loadstone
