#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <optional>
#include <string>
#include <vector>

// Every call that the `loadstone` program makes to the operating system. These change the state of
// the whole process, which no library may do, so each system's console.cpp is compiled into the
// program alone.

namespace loadstone::io::system {

/// Makes the standard streams carry bytes as they are, and a terminal show them as UTF-8. Returns
/// the arguments, in UTF-8.
std::vector<std::string> start_program(int argc, char** argv);

/// In columns, or 0 if the terminal does not say. Nothing if the stream is no terminal.
std::optional<std::size_t> terminal_width(std::FILE* stream);

/// Makes the stream's terminal obey the ANSI codes for colours. False if it is none, or cannot.
bool enable_colours(std::FILE* stream);

std::uint64_t physical_memory();

/// From now on Ctrl-C, a request to end and the loss of the terminal are only noted. Those that the
/// parent ignores, as `nohup` does, stay ignored.
void defer_interrupts();
bool is_interrupted();
/// Undoes `defer_interrupts`. If one came meanwhile, the process ends as it would have then.
void resume_interrupts();

}  // namespace loadstone::io::system
