#pragma once

#include <string>
#include <variant>
#include <vector>

#include "commands/commands.h"

namespace loadstone::cli {

/// `--help`, `--version` and `completion`.
struct ShowText {
  std::string text;
};

/// Wrong usage, which is answered with the help.
struct NoCommand {
  std::string help;
};

using Command = std::variant<ShowText, NoCommand, Inspect, Load, Print, Verify, Diff, Convert,
                             Average, Pull, Architectures>;

/// Takes the words after the program's name. Throws `ErrorCode::InvalidArgument` for wrong usage.
Command parse_arguments(std::vector<std::string> arguments);

}  // namespace loadstone::cli
