#pragma once

#include <string>
#include <variant>

#include "commands/commands.h"

namespace loadstone::cli {

/// `--help`, `--version` and `completion`.
struct ShowText {
  std::string text;
};

using Command = std::variant<ShowText, Inspect, Load, Print, Verify, Diff, Convert, Average, Pull,
                             Architectures>;

/// Throws `ErrorCode::InvalidArgument` for wrong usage.
Command parse_arguments(int argc, const char* const* argv);

}  // namespace loadstone::cli
