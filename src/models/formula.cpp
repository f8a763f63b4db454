#include "models/formula.h"

#include <charconv>
#include <vector>

#include "core/strings.h"
#include "loadstone/scope.h"

namespace loadstone::models {
namespace {

constexpr std::int64_t kBeyondAnyLength = std::int64_t{1} << 56;

}  // namespace

std::int64_t evaluate(std::string_view formula, const SizeOfKey& size_of) {
  const auto value_of = [&](std::string_view word) {
    std::int64_t number = 0;
    const bool is_number =
        std::from_chars(word.data(), word.data() + word.size(), number).ec == std::errc();
    return is_number ? number : size_of(word);
  };
  const std::vector<std::string_view> words = split_at(formula, " ");
  std::int64_t sum = 0;
  std::int64_t sign = 1;
  std::int64_t term = value_of(words.front());
  for (std::size_t i = 1; i + 1 < words.size(); i += 2) {
    const std::int64_t operand = value_of(words[i + 1]);
    if (words[i] == "+" || words[i] == "-") {
      sum += sign * term;
      sign = words[i] == "+" ? 1 : -1;
      term = operand;
    } else if (operand <= 0) {
      term = 0;
    } else if (words[i] == "/") {
      term /= operand;
    } else {
      term = term > kBeyondAnyLength / operand ? kBeyondAnyLength : term * operand;
    }
  }
  return std::clamp<std::int64_t>(sum + sign * term, 0, kBeyondAnyLength);
}

Shape evaluate_shape(std::string_view formulas, const SizeOfKey& size_of) {
  Shape shape;
  for (const std::string_view length : split_at(formulas, ", ")) {
    shape.push_back(length == "any" ? kAnyLength : evaluate(length, size_of));
  }
  return shape;
}

}  // namespace loadstone::models
