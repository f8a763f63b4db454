#include "ops/lora/module_patterns.h"

#include <algorithm>
#include <tuple>

#include "core/align.h"
#include "core/messages.h"

namespace loadstone::lora {
namespace {

/// The memory that RE2 may use for the pattern. It expands a counted repeat and a class of Unicode
/// before it checks its own limit, so those are estimated from the text.
std::uint64_t memory_for_pattern(const std::string& pattern) {
  constexpr std::uint64_t kRangesInClass = 1000;
  constexpr std::uint64_t kBytesPerItem = 128;
  static const RE2 expanded(R"(\\[pP]|\{(?:\d*,)?(\d{1,4}),?\})", RE2::Latin1);
  std::uint64_t items = pattern.size();
  std::string repeats;
  for (re2::StringPiece rest(pattern); RE2::FindAndConsume(&rest, expanded, &repeats);) {
    items += repeats.empty() ? kRangesInClass : std::stoul(repeats);
  }
  return 32 * kKiB + items * kBytesPerItem;
}

}  // namespace

ModulePatterns::ModulePatterns(const std::vector<std::string>& patterns, std::string_view place,
                               formats::Budget& budget) {
  for (std::size_t i = 0; i < patterns.size(); ++i) {
    if (add_as_name(patterns[i], i)) continue;
    const std::uint64_t bytes = memory_for_pattern(patterns[i]);
    budget.spend(bytes);
    RE2::Options options(RE2::Quiet);
    options.set_max_mem(static_cast<std::int64_t>(bytes));
    const RE2& expression =
        expressions_
            .emplace_back(
                std::piecewise_construct, std::tuple(i),
                std::forward_as_tuple(fmt::format(R"((?:.*\.)?(?:{}))", patterns[i]), options))
            .second;
    if (expression.error_code() == RE2::ErrorPatternTooLarge) {
      fail(ErrorCode::Unsupported,
           "{} has the key {}, which expands to far more than any module's name", place,
           in_quotes(patterns[i]));
    }
    if (!expression.ok()) {
      fail(ErrorCode::Unsupported, "{} has the key {}, which is no RE2 pattern: {}", place,
           in_quotes(patterns[i]), in_quotes(expression.error()));
    }
  }
}

bool ModulePatterns::add_as_name(std::string_view pattern, std::size_t index) {
  static const RE2 plain(R"(\^?(?:[\w.-]|\\[._-])+\$?)", RE2::Latin1);
  if (!RE2::FullMatch({pattern.data(), pattern.size()}, plain)) return false;
  const bool is_whole = pattern.starts_with('^');
  std::string name;
  std::vector<std::size_t> wildcards;
  for (std::size_t i = is_whole ? 1 : 0; i < pattern.size() && pattern[i] != '$'; ++i) {
    if (pattern[i] == '.') wildcards.push_back(name.size());
    name += pattern[i] == '.' ? '\0' : pattern[pattern[i] == '\\' ? ++i : i];
  }
  wildcards_[name.size()].insert(std::move(wildcards));
  names_.try_emplace({std::move(name), is_whole}, index);
  return true;
}

std::optional<std::size_t> ModulePatterns::find_name(std::string_view tail, bool is_whole) const {
  std::optional<std::size_t> first;
  const auto of_this_length = wildcards_.find(tail.size());
  if (of_this_length == wildcards_.end()) return first;
  for (const std::vector<std::size_t>& wildcards : of_this_length->second) {
    std::string name(tail);
    for (const std::size_t place : wildcards) name[place] = '\0';
    for (const bool must_be_whole : {false, is_whole}) {
      const auto found = names_.find({name, must_be_whole});
      if (found != names_.end()) first = std::min(found->second, first.value_or(SIZE_MAX));
    }
  }
  return first;
}

std::optional<std::size_t> ModulePatterns::find(const std::string& module) const {
  std::optional<std::size_t> first;
  for (std::size_t start = 0; start < module.size(); ++start) {
    if (start != 0 && module[start - 1] != '.') continue;
    if (const auto found = find_name(std::string_view(module).substr(start), start == 0)) {
      first = std::min(*found, first.value_or(SIZE_MAX));
    }
  }
  for (const auto& [index, expression] : expressions_) {
    if (index > first.value_or(SIZE_MAX)) break;
    if (RE2::FullMatch(module, expression)) return index;
  }
  return first;
}

}  // namespace loadstone::lora
