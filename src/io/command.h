#pragma once

#include <cstddef>
#include <string>

namespace loadstone::io {

/// Runs one program, whose words `command` gives as a shell would read them, and returns what it
/// printed. The program shares this process's input, error output and terminal, so it can prompt.
///
/// Throws if it fails or prints over `most_bytes`, and `Cancelled` if the thread's `StopScope` ends
/// the wait; a program that still runs is then killed. No message quotes the command or its output.
std::string output_of_command(const std::string& command, std::size_t most_bytes);

}  // namespace loadstone::io
