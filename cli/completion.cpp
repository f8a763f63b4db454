#include "completion.h"

#include <fmt/format.h>

#include "fail.h"

namespace loadstone::cli {
namespace {

/// One word, which all three shells read alike. fish has escapes within single quotes too.
std::string shell_word(std::string_view text) {
  std::string word = "'";
  for (const char c : text) {
    word += c == '\'' || c == '\\' ? std::string{'\'', '\\', c, '\''} : std::string(1, c);
  }
  return word + "'";
}

/// The arm of a `case` that sets what may follow, the flags whose value is no path, and the
/// words to offer as the value of the flag before the cursor.
std::string bash_arm(std::string_view pattern, const Usage& usage) {
  std::string flags;
  std::string take_text;
  std::string choices;
  for (const FlagUsage& flag : usage.flags) {
    flags += " --" + flag.name;
    if (flag.value == FlagUsage::Value::Text) take_text += " --" + flag.name;
    if (!flag.choices.empty()) {
      choices += fmt::format("\n      [[ $previous != --{} ]] || choices='{}'", flag.name,
                             fmt::join(flag.choices, " "));
    }
  }
  return fmt::format("    {}) flags='{}' take_text='{} '{} ;;\n", pattern, flags, take_text,
                     choices);
}

std::string bash_script(const Usage& program) {
  std::string commands;
  std::string arms = bash_arm("1:*", program);
  for (const Usage& command : program.commands) {
    commands += " " + command.name;
    arms += bash_arm("*:" + command.name, command);
  }
  return fmt::format(R"(_loadstone() {{
  local flags take_text choices previous=$3
  [[ $previous != = ]] || previous=${{COMP_WORDS[COMP_CWORD - 2]}}
  case $COMP_CWORD:${{COMP_WORDS[1]}} in
{}  esac
  if [[ $take_text == *" $previous "* ]]; then
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$2")
  elif [[ $2 == -* ]]; then
    mapfile -t COMPREPLY < <(compgen -W "$flags" -- "$2")
  elif ((COMP_CWORD == 1)); then
    mapfile -t COMPREPLY < <(compgen -W '{}' -- "$2")
  else
    compopt -o default
  fi
}}
complete -F _loadstone loadstone
)",
                     arms, commands);
}

/// For `_arguments`. A star lets a flag come again.
std::string zsh_flags(const Usage& usage) {
  std::string words;
  for (const FlagUsage& flag : usage.flags) {
    std::string spec = "*--" + flag.name + (flag.value == FlagUsage::Value::None ? "[" : "=[");
    for (const char c : flag.summary) {
      if (c == '\\' || c == ']') spec += '\\';
      spec += c;
    }
    spec += ']';
    if (flag.value == FlagUsage::Value::Text) {
      spec += flag.choices.empty() ? ":value: "
                                   : fmt::format(":value:({})", fmt::join(flag.choices, " "));
    }
    if (flag.value == FlagUsage::Value::Path) spec += ":path:_files";
    words += " \\\n    " + shell_word(spec);
  }
  return words;
}

std::string zsh_script(const Usage& program) {
  std::string commands;
  std::string arms;
  for (const Usage& command : program.commands) {
    commands += "  " + shell_word(command.name + ":" + command.summary) + "\n";
    arms +=
        fmt::format("  {}) _arguments '*:path:_files'{} ;;\n", command.name, zsh_flags(command));
  }
  return fmt::format(R"(#compdef loadstone
local -a commands=(
{})
if ((CURRENT == 2)); then
  _arguments '1:command:{{_describe command commands}}'{}
  return
fi
shift words
((CURRENT--))
case $words[1] in
{}esac
)",
                     commands, zsh_flags(program), arms);
}

std::string fish_flags(std::string_view condition, const Usage& usage) {
  std::string lines;
  for (const FlagUsage& flag : usage.flags) {
    lines += fmt::format("complete -c loadstone -n '{}' -l {} -d {}", condition, flag.name,
                         shell_word(flag.summary));
    if (flag.value == FlagUsage::Value::Text) lines += " -x";
    if (!flag.choices.empty()) lines += fmt::format(" -a '{}'", fmt::join(flag.choices, " "));
    if (flag.value == FlagUsage::Value::Path) lines += " -r";
    lines += '\n';
  }
  return lines;
}

std::string fish_script(const Usage& program) {
  std::string script = fish_flags("__fish_use_subcommand", program);
  for (const Usage& command : program.commands) {
    script += fmt::format("complete -c loadstone -n __fish_use_subcommand -f -a {} -d {}\n",
                          command.name, shell_word(command.summary));
    script += fish_flags("__fish_seen_subcommand_from " + command.name, command);
  }
  return script;
}

}  // namespace

std::string completion_script(std::string_view shell, const Usage& program) {
  if (shell == "bash") return bash_script(program);
  if (shell == "zsh") return zsh_script(program);
  if (shell == "fish") return fish_script(program);
  fail(ErrorCode::InvalidArgument, "there is completion for bash, zsh and fish, not for '{}'",
       shell);
}

}  // namespace loadstone::cli
