#pragma once

#include <map>
#include <string>

namespace loadstone::remote::aws {

/// By their keys in lower case. A setting that is indented under `s3 =` has the key `s3.name`.
using Section = std::map<std::string, std::string, std::less<>>;

/// The sections of an AWS config or credentials file, by the text between their brackets. A setting
/// with no value is left out. Throws `Malformed`, with the `file` and the line's number but not its
/// text.
std::map<std::string, Section> sections_in(const std::string& text, const std::string& file);

}  // namespace loadstone::remote::aws
