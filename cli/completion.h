#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace loadstone::cli {

/// What a shell needs to know of a flag.
struct FlagUsage {
  enum class Value : std::uint8_t { None, Text, Path };

  std::string name;  ///< Without its two dashes.
  std::string summary;
  Value value = Value::None;
  std::vector<std::string> choices{};  ///< For `Text`: plain words to offer, if there are any.
};

/// The program, or one of its commands.
struct Usage {
  std::string name;
  std::string summary;
  std::vector<FlagUsage> flags;
  std::vector<Usage> commands;
};

/// The script that teaches `shell`, which is bash, zsh or fish, to complete the program's words.
std::string completion_script(std::string_view shell, const Usage& program);

}  // namespace loadstone::cli
