#include "remote/aws/ini.h"

// Debian keeps the definitions of the templates behind the first macro.
#define SI_IMPLEMENTATION
#define SI_NO_CONVERSION
#include <SimpleIni.h>
#include <re2/re2.h>

#include <new>
#include <sstream>

#include "core/messages.h"
#include "core/strings.h"

namespace loadstone::remote::aws {
namespace {

/// Rewrites AWS's dialect as plain INI, in which indentation means nothing and only `=` assigns. It
/// also refuses the lines that SimpleIni would pass over in silence.
std::string as_plain_ini(const std::string& text, const std::string& file) {
  static const RE2 blank(R"(\s*([#;].*)?)", RE2::Latin1);
  static const RE2 heading(R"(\s*\[.+\].*)", RE2::Latin1);
  static const RE2 setting(R"((\s*)([^\s=:\[][^=:]*?)\s*[=:]\s*(.*?)\s*)", RE2::Latin1);
  std::istringstream lines{std::string(without_byte_order_mark(text))};
  std::string plain;
  std::string outer_key;
  std::size_t outer_indent = std::string::npos;
  std::string line;
  for (int number = 1; std::getline(lines, line); ++number) {
    std::string indent;
    std::string key;
    std::string value;
    if (RE2::FullMatch(line, blank)) continue;
    if (RE2::FullMatch(line, heading)) {
      plain += line + '\n';
      outer_key.clear();
      outer_indent = std::string::npos;
    } else if (!RE2::FullMatch(line, setting, &indent, &key, &value)) {
      // An indented line goes on with the value before it. No setting that is read here has one.
      if (!outer_key.empty() && line.find_first_of(" \t") == 0) continue;
      fail(ErrorCode::Malformed, "{}: line {} is neither a [section] nor a setting", file, number);
    } else if (indent.size() > outer_indent) {
      plain += fmt::format("{}.{}={}\n", outer_key, key, value);
    } else {
      plain += fmt::format("{}={}\n", key, value);
      outer_key = key;
      outer_indent = value.empty() ? indent.size() : std::string::npos;
    }
  }
  return plain;
}

}  // namespace

std::map<std::string, Section> sections_in(const std::string& text, const std::string& file) {
  CSimpleIniCaseA ini;
  if (ini.LoadData(as_plain_ini(text, file)) < 0) throw std::bad_alloc();
  CSimpleIniCaseA::TNamesDepend names;
  ini.GetAllSections(names);
  std::map<std::string, Section> sections;
  for (const auto& name : names) {
    Section& section = sections[name.pItem];
    for (const auto& [key, value] : *ini.GetSection(name.pItem)) {
      if (*value != '\0') section[to_lower(key.pItem)] = value;
    }
  }
  return sections;
}

}  // namespace loadstone::remote::aws
