#pragma once

#include <string>
#include <string_view>

#include "formats/format.h"

namespace loadstone::formats {

/// The first `kHeadBytes`, or all of a shorter source.
std::string read_head(const Source& source);

/// Null if no format knows this head.
const Format* recognize(const Source& source, std::string_view head);

bool starts_as_json_object(std::string_view head);

/// The format that is `named`, or if that is empty, the one that the content shows. Throws, saying
/// what the source holds instead, if it is an accident such as a git-lfs pointer or a web page.
const Format& choose_format(const Source& source, std::string_view head, std::string_view named);

}  // namespace loadstone::formats
