#pragma once

#include <span>
#include <string>

#include "completion.h"

namespace loadstone::cli {

/// Says what is wrong with the words that the parser has not understood, and what was perhaps
/// meant. Empty if no command or flag among them is the fault. `command` is the one that was given,
/// or empty.
std::string explain_unknown_words(std::span<const std::string> words, const Usage& program,
                                  const std::string& command);

}  // namespace loadstone::cli
