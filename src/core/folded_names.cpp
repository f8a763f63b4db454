#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "loadstone/display.h"

namespace loadstone::detail {
namespace {

/// Stages, blocks, layers and experts: no model nests deeper.
constexpr int kMostFoldedNumbers = 4;

/// A name that is being folded from its end. `folded.text` holds what follows `head`.
struct PartlyFolded {
  std::string_view head;
  FoldedName folded;
};

bool is_foldable_number(std::string_view part) {
  return !part.empty() && part.size() < 10 && (part == "0" || part.front() != '0') &&
         part.find_first_not_of("0123456789") == std::string_view::npos;
}

/// Takes the last number out of the head, and moves what follows it to the folded text.
std::optional<int> take_last_number(PartlyFolded& name) {
  const std::string_view head = name.head;
  for (std::size_t end = head.size(); end > 0;) {
    const std::size_t begin = head.rfind('.', end - 1) + 1;
    if (const std::string_view part = head.substr(begin, end - begin); is_foldable_number(part)) {
      name.head = head.substr(0, begin);
      name.folded.text.insert(0, head.substr(end));
      return std::stoi(std::string(part));
    }
    end = begin == 0 ? 0 : begin - 1;
  }
  return std::nullopt;
}

/// `7`, `{0..11}`, `{0,2,4..9}`
std::string numbers_text(std::vector<int> numbers) {
  if (numbers.size() <= 1) return fmt::to_string(fmt::join(numbers, ""));
  std::ranges::sort(numbers);
  std::vector<std::string> runs;
  for (std::size_t begin = 0, end = 1; begin < numbers.size(); begin = end++) {
    while (end < numbers.size() && numbers[end] == numbers[end - 1] + 1) ++end;
    runs.push_back(end - begin == 1 ? fmt::to_string(numbers[begin])
                                    : fmt::format("{}..{}", numbers[begin], numbers[end - 1]));
  }
  return fmt::format("{{{}}}", fmt::join(runs, ","));
}

/// Merges the names of one kind that differ only in their last unfolded number.
std::vector<PartlyFolded> fold_last_number(std::vector<PartlyFolded> names,
                                           const std::function<std::string(std::size_t)>& kind_of) {
  std::vector<PartlyFolded> merged;
  std::vector<std::vector<int>> numbers;
  std::unordered_map<std::string, std::size_t> places;
  for (PartlyFolded& name : names) {
    const std::optional<int> number = take_last_number(name);
    std::size_t place = merged.size();
    if (number) {
      std::string key =
          fmt::format("{} {} {}{}{}", name.head.size(), name.folded.text.size(), name.head,
                      name.folded.text, kind_of ? kind_of(name.folded.first) : "");
      place = places.try_emplace(std::move(key), place).first->second;
    }
    if (place < merged.size()) {
      merged[place].folded.count += name.folded.count;
    } else {
      merged.push_back(std::move(name));
      numbers.emplace_back();
    }
    if (number) numbers[place].push_back(*number);
  }
  for (std::size_t i = 0; i < merged.size(); ++i) {
    merged[i].folded.text.insert(0, numbers_text(std::move(numbers[i])));
  }
  return merged;
}

}  // namespace

std::vector<FoldedName> fold_names(std::span<const std::string_view> names,
                                   const std::function<std::string(std::size_t)>& kind_of) {
  std::vector<PartlyFolded> partly;
  partly.reserve(names.size());
  for (std::size_t i = 0; i < names.size(); ++i) partly.push_back({names[i], {"", i}});
  for (int i = 0; i < kMostFoldedNumbers; ++i)
    partly = fold_last_number(std::move(partly), kind_of);
  std::vector<FoldedName> folded;
  folded.reserve(partly.size());
  for (PartlyFolded& name : partly) {
    name.folded.text.insert(0, name.head);
    folded.push_back(std::move(name.folded));
  }
  return folded;
}

}  // namespace loadstone::detail
