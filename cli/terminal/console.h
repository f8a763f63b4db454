#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "loadstone/error.h"

// All that the program writes goes through here, from the main thread.

namespace loadstone::cli {

/// To standard output, as it is. Throws if the write fails.
void write(std::string_view text);

/// Text from a file or the user must be `escaped` first.
template <class... Args>
void write_line(fmt::format_string<Args...> format, Args&&... args) {
  write(fmt::format(format, std::forward<Args>(args)...) + '\n');
}

/// How many characters fit on a line of standard output. Unless that is a terminal, any number do.
std::size_t output_width();
/// Whether standard error is a terminal, and how many characters fit on a line of it.
bool has_status_line();
std::size_t status_line_width();

/// Throws if anything written so far did not arrive.
void flush_output();

/// To standard error, escaped. A warning that was shown before is not shown again.
void report_warning(const std::string& message);
void report_error(std::string_view message);

/// `report_warning`, in the form of the library's `on_warning`.
inline void show_warning(const Warning& warning) { report_warning(warning.message); }

/// Replaces the last line of standard error, which must be a terminal. Any other output erases it,
/// and so does empty `text`.
void show_status(std::string_view text);

}  // namespace loadstone::cli
