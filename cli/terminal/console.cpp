#include "terminal/console.h"

#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <system_error>
#include <unordered_set>

#include "io/system/console.h"
#include "loadstone/utf8.h"
#include "terminal/style.h"
#include "terminal/text.h"

namespace loadstone::cli {
namespace {

std::size_t status_width = 0;

std::size_t line_width(std::FILE* stream) {
  const std::size_t width = io::system::terminal_width(stream).value_or(SIZE_MAX);
  return width == 0 ? 80 : width;
}

[[noreturn]] void fail_to_write() {
  throw std::system_error(errno, std::generic_category(), "cannot write to standard output");
}

/// A failure here has nowhere to be reported.
void write_to_stderr(const std::string& text) { std::fputs(text.c_str(), stderr); }

void erase_status() {
  if (status_width == 0) return;
  write_to_stderr(fmt::format("\r{:{}}\r", "", std::exchange(status_width, 0)));
}

void report(std::string_view kind, Style style, std::string_view message) {
  erase_status();
  // The library lists a model's faults on indented lines.
  constexpr std::string_view kNextLine = "\n  ";
  std::string text;
  for (std::size_t end = 0; (end = message.find(kNextLine)) != std::string_view::npos;) {
    text.append(escaped(message.substr(0, end))).append(kNextLine);
    message.remove_prefix(end + kNextLine.size());
  }
  write_to_stderr(
      fmt::format("loadstone: {} {}{}\n", styled(kind, style, stderr), text, escaped(message)));
}

}  // namespace

void write(std::string_view text) {
  erase_status();
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size()) fail_to_write();
}

void write_paragraph(std::string_view text) { write_line("{}", wrapped(text, output_width())); }

void write_remark(std::string_view text) {
  write_line("{}", styled(wrapped(text, output_width()), Style::Faint));
}

bool is_terminal() { return output_width() != SIZE_MAX; }

// Tables ask for every cell.
std::size_t output_width() {
  static const std::size_t width = line_width(stdout);
  return width;
}

bool has_status_line() { return io::system::terminal_width(stderr).has_value(); }

std::size_t status_line_width() { return line_width(stderr); }

void flush_output() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) fail_to_write();
}

void report_warning(const std::string& message) {
  static std::unordered_set<std::string> shown;
  if (shown.insert(message).second) report("warning:", Style::Warning, message);
}

void report_error(std::string_view message) { report("error:", Style::Bad, message); }

void report_hint(std::string_view message) {
  flush_output();  // A hint is the last word, even where both streams go to one file.
  report("hint:", Style::Bold, message);
}

void report_help(const std::string& help) { write_to_stderr(help); }

void report_page(const std::filesystem::path& file) {
  if (is_terminal() && has_status_line()) report("wrote", Style::Good, detail::to_utf8(file));
}

void show_status(std::string_view text) {
  if (text.size() < status_width) erase_status();
  if (text.empty()) return;
  write_to_stderr(fmt::format("\r{}", text));
  status_width = text.size();
}

}  // namespace loadstone::cli
