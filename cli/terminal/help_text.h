#pragma once

#include <string>

namespace loadstone::cli {

/// For a terminal, breaks the help's lines anew at its width, and makes the headings bold. For
/// anything else the text stays as it is.
std::string fitted_help(const std::string& help);

}  // namespace loadstone::cli
