#include "ops/lora/module_patterns.h"

#include <algorithm>
#include <tuple>

#include "core/align.h"
#include "core/messages.h"
#include "core/stop.h"

namespace loadstone::lora {
namespace {

// What matching may cost at worst: about a second for 50 kB of names.
constexpr double kWorkPerByte = 4000;
constexpr double kFreeBytes = 10'000;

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
                               formats::Budget& budget, const Limits& limits)
    : place_(place),
      work_per_byte_(kWorkPerByte * std::max(1.0, static_cast<double>(limits.metadata_bytes) /
                                                      Limits{}.metadata_bytes)),
      work_left_(kFreeBytes * work_per_byte_) {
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
  static const RE2 plain(R"((\^?\.\*|\^?)((?:[\w.-]|\\[._-])+)\$?)", RE2::Latin1);
  std::string lead;
  std::string text;
  if (!RE2::FullMatch({pattern.data(), pattern.size()}, plain, &lead, &text)) return false;
  std::string name;
  std::vector<std::size_t> wildcards;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '.') wildcards.push_back(name.size());
    name += text[i] == '.' ? '\0' : text[text[i] == '\\' ? ++i : i];
  }
  const Start start = lead.empty()  ? Start::AtPart
                      : lead == "^" ? Start::AtBeginning
                                    : Start::Anywhere;
  wildcards_.emplace(name.size(), std::move(wildcards));
  names_.try_emplace({std::move(name), start}, index);
  return true;
}

std::optional<std::size_t> ModulePatterns::find_name(std::string_view module) const {
  std::optional<std::size_t> first;
  for (const auto& [length, wildcards] : wildcards_) {
    if (length > module.size()) break;
    const std::size_t from = module.size() - length;
    std::pair key(std::string(module.substr(from)), Start::Anywhere);
    for (const std::size_t place : wildcards) key.first[place] = '\0';
    for (const Start start : {Start::Anywhere, Start::AtPart, Start::AtBeginning}) {
      if (from != 0 &&
          (start == Start::AtBeginning || (start == Start::AtPart && module[from - 1] != '.')))
        break;
      key.second = start;
      const auto found = names_.find(key);
      if (found != names_.end()) first = std::min(found->second, first.value_or(SIZE_MAX));
    }
  }
  return first;
}

std::optional<std::size_t> ModulePatterns::find(const std::string& module) {
  const auto length = static_cast<double>(module.size());
  work_left_ += length * work_per_byte_;
  const std::optional<std::size_t> first = find_name(module);
  for (const auto& [index, expression] : expressions_) {
    if (index > first.value_or(SIZE_MAX)) break;
    check_stop();
    work_left_ -= length * expression.ProgramSize();
    if (work_left_ < 0) {
      fail(ErrorCode::LimitExceeded,
           "{} has patterns that would take too long to match; plain names cost nothing, and a "
           "higher limits.metadata_bytes allows more",
           place_);
    }
    if (RE2::FullMatch(module, expression)) return index;
  }
  return first;
}

}  // namespace loadstone::lora
