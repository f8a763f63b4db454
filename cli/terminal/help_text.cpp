#include "terminal/help_text.h"

#include <algorithm>
#include <sstream>
#include <vector>

#include "terminal/console.h"
#include "terminal/style.h"
#include "terminal/text.h"

namespace loadstone::cli {
namespace {

/// The help is written for lines of this width.
constexpr std::size_t kWidthOfHelp = 100;

bool is_heading(const std::string& line) {
  return line.starts_with("Usage: ") ||
         (line.ends_with(':') && line.find(' ') == std::string::npos);
}

bool is_prose(const std::string& line) {
  return !line.empty() && !line.starts_with(' ') && !is_heading(line);
}

/// The lines of a paragraph become one.
std::vector<std::string> unbroken_lines(const std::string& help) {
  std::vector<std::string> lines;
  std::istringstream text(help);
  for (std::string line; std::getline(text, line);) {
    if (!lines.empty() && is_prose(lines.back()) && is_prose(line)) {
      lines.back().append(" ").append(line);
    } else {
      lines.push_back(line);
    }
  }
  return lines;
}

/// Where the second column of a line begins, such as a flag's description. It is 0 for prose.
std::size_t second_column(const std::string& line) {
  const std::size_t gap = line.rfind("  ");
  return line.starts_with(' ') && gap != std::string::npos ? gap + 2 : 0;
}

}  // namespace

std::string fitted_help(const std::string& help) {
  if (!is_terminal()) return help;
  std::string fitted;
  for (const std::string& line : unbroken_lines(help)) {
    if (is_heading(line)) {
      fitted += styled(line, Style::Bold);
    } else if (line.starts_with("  loadstone ")) {
      fitted += line;  // An example must stay one line, to be pasted.
    } else {
      const std::size_t width =
          is_prose(line) ? std::min(output_width(), kWidthOfHelp) : output_width();
      fitted += wrapped(line, width, second_column(line));
    }
    fitted += '\n';
  }
  return fitted;
}

}  // namespace loadstone::cli
