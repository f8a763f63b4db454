#include "usage_errors.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>
#include <vector>

#include "loadstone/display.h"

namespace loadstone::cli {
namespace {

/// What other tools call these jobs.
constexpr auto kCommandsOfOtherTools = std::to_array<std::pair<std::string_view, const char*>>({
    {"check", "verify"},
    {"compare", "diff"},
    {"dequantize", "convert --dequantize"},
    {"download", "pull"},
    {"export", "convert"},
    {"info", "inspect"},
    {"ls", "inspect"},
    {"merge", "convert --lora\" or \"average"},
    {"quantise", "convert --quantize"},
    {"quantize", "convert --quantize"},
    {"show", "inspect"},
    {"version", "--version"},
});

std::string explain_command(const std::string& word, const Usage& program) {
  std::vector<std::string_view> names{"completion", "help"};
  for (const Usage& command : program.commands) names.push_back(command.name);
  std::string question = detail::suggestion(word, names);
  if (word.find_first_of("./\\") != std::string::npos)
    question = fmt::format("; did you mean \"inspect {}\"?", word);
  for (const auto& [other, ours] : kCommandsOfOtherTools) {
    if (word == other) question = fmt::format("; did you mean \"{}\"?", ours);
  }
  return fmt::format("unknown command \"{}\"{}", word, question);
}

std::string explain_flag(const std::string& word, const Usage& usage) {
  const std::string flag = word.substr(0, word.find('='));
  std::vector<std::string> flags;
  flags.reserve(usage.flags.size());
  for (const FlagUsage& each : usage.flags) flags.push_back("--" + each.name);
  if (std::ranges::count(flags, flag) != 0)
    return fmt::format("{} goes after the command, {}", flag, usage.name);
  return fmt::format(
      "unknown flag \"{}\"{}", flag,
      detail::suggestion(flag, std::vector<std::string_view>(flags.begin(), flags.end())));
}

}  // namespace

std::string explain_unknown_words(std::span<const std::string> words, const Usage& program,
                                  const std::string& command) {
  const auto is_flag = [](const std::string& word) {
    return word.starts_with('-') && word.find_first_not_of("-.0123456789") != std::string::npos;
  };
  if (words.empty()) return "";
  if (command.empty() && !is_flag(words.front())) return explain_command(words.front(), program);
  const auto flag = std::ranges::find_if(words, is_flag);
  if (flag == words.end()) return "";
  const auto usage = std::ranges::find(program.commands, command, &Usage::name);
  return explain_flag(*flag, usage == program.commands.end() ? program : *usage);
}

}  // namespace loadstone::cli
