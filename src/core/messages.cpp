#include "core/messages.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <vector>

#include "core/strings.h"
#include "loadstone/display.h"

namespace loadstone {
namespace {

constexpr std::size_t kMostSuggested = 3;

std::string question_about(std::span<const std::string_view> nearest) {
  std::string text;
  for (const std::string_view other : nearest) {
    text += (text.empty() ? "; did you mean " : " or ") + in_quotes(other);
  }
  return text.empty() ? text : text + '?';
}

}  // namespace

void fail_at(std::string_view place, const Error& error) {
  throw Error(error.code(), fmt::format("{}: {}", place, error.what()), error.system_code());
}

bool is_about_the_input(ErrorCode code) {
  using enum ErrorCode;
  return std::ranges::count(
             std::array{Cancelled, Io, OutOfMemory, FileChanged, Network, AccessDenied}, code) == 0;
}

void check_limit(std::string_view place, std::string_view what, std::uint64_t value,
                 std::uint64_t limit, std::string_view option) {
  if (value <= limit) return;
  fail(ErrorCode::LimitExceeded, "{}: {} is {}, above the limit of {} (limits.{})", place, what,
       grouped(value), grouped(limit), option);
}

std::string grouped(std::uint64_t number) { return fmt::to_string(fmt::group_digits(number)); }

std::string in_quotes(std::string_view text) {
  constexpr std::size_t kLongest = 300;
  return fmt::format("{:?}{}", text.substr(0, kLongest), text.size() > kLongest ? "..." : "");
}

std::string did_you_mean(std::string_view name, std::span<const std::string_view> names) {
  constexpr std::size_t kMostWork = 50'000'000;  // In cells of the edit distance's table.
  const auto adds_prefix = [](std::string_view longer, std::string_view shorter) {
    return longer.ends_with(shorter) &&
           longer.substr(0, longer.size() - shorter.size()).ends_with('.');
  };
  std::size_t least = std::max<std::size_t>(name.size() / 3, 1);
  std::size_t work = 0;
  std::vector<std::string_view> nearest;
  for (const std::string_view other : names) {
    std::size_t distance = 0;
    if (!adds_prefix(other, name) && !adds_prefix(name, other)) {
      if (std::max(name.size(), other.size()) - std::min(name.size(), other.size()) > least)
        continue;
      work += name.size() * other.size();
      if (work > kMostWork) continue;
      distance = edit_distance(name, other);
    }
    if (distance < least) nearest.clear();
    least = std::min(least, distance);
    if (distance == least && nearest.size() < kMostSuggested) nearest.push_back(other);
  }
  return question_about(nearest);
}

std::string detail::suggestion(std::string_view typed, std::span<const std::string_view> choices) {
  const auto letters_of = [](std::string_view word) {
    std::string letters = to_lower(word);
    std::erase_if(letters, [](char c) { return c == '-' || c == '_'; });
    return letters;
  };
  const std::string word = letters_of(typed);
  std::size_t least = std::max<std::size_t>(word.size() / 3, 1);
  std::vector<std::string_view> nearest;
  for (const std::string_view choice : choices) {
    const std::string other = letters_of(choice);
    if (word.size() < 2 || word.size() > other.size() + least) continue;
    std::size_t distance = edit_distance(word, other);
    // Two swapped letters are one slip, and so is a word that was cut short.
    if ((distance == 2 && std::ranges::is_permutation(word, other)) ||
        (distance > 1 && word.size() >= 3 && other.starts_with(word))) {
      distance = 1;
    }
    if (distance < least) nearest.clear();
    least = std::min(least, distance);
    if (distance == least && nearest.size() < kMostSuggested) nearest.push_back(choice);
  }
  return question_about(nearest);
}

std::string detail::among_choices(std::string_view typed, std::string_view plural,
                                  std::span<const std::string_view> choices,
                                  std::span<const std::string_view> aliases) {
  std::string question = suggestion(typed, choices);
  if (question.empty()) question = suggestion(typed, aliases);
  return fmt::format("{}{} {} are {}", question, question.empty() ? "; the" : " The", plural,
                     fmt::join(choices, ", "));
}

std::string listed(std::span<const std::string> texts, std::size_t most) {
  std::string list;
  for (const std::string& text : texts.first(std::min(most, texts.size()))) {
    list += (list.empty() ? "" : ", ") + in_quotes(text);
  }
  if (texts.size() > most) list += fmt::format(" and {} more", grouped(texts.size() - most));
  return list;
}

std::string listed_folded(std::span<const std::string> names, std::size_t most) {
  constexpr std::size_t kFewNames = 8;  // Those are more useful as they are, to search for.
  if (names.size() <= kFewNames) return listed(names, most);
  std::vector<std::string> texts;
  for (detail::FoldedName& folded :
       detail::fold_names(std::vector<std::string_view>(names.begin(), names.end())))
    texts.push_back(std::move(folded.text));
  return listed(texts, most);
}

std::string alternatives(std::span<const std::string> texts) {
  std::string all;
  for (std::size_t i = 0; i < texts.size(); ++i) {
    all.append(i == 0 ? "" : i + 1 == texts.size() ? " or " : ", ").append(texts[i]);
  }
  return all;
}

}  // namespace loadstone
