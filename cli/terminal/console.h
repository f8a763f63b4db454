#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <filesystem>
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

/// A line, which on a terminal is broken between words. A remark is fainter.
void write_paragraph(std::string_view text);
void write_remark(std::string_view text);

/// Whether standard output is a terminal. What goes anywhere else may be read by a script.
bool is_terminal();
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
void report_hint(std::string_view message);
/// The help, where it takes the place of an error.
void report_help(const std::string& help);
/// Tells a terminal that `--html` has written this file.
void report_page(const std::filesystem::path& file);

/// `report_warning`, in the form of the library's `on_warning`.
inline void show_warning(const Warning& warning) { report_warning(warning.message); }

/// Replaces the last line of standard error, which must be a terminal. Any other output erases it,
/// and so does empty `text`.
void show_status(std::string_view text);

}  // namespace loadstone::cli
