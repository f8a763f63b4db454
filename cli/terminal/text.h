#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "loadstone/metadata.h"

namespace loadstone::cli {

/// Safe for a terminal: control characters, invisible ones and invalid UTF-8 become escapes such as
/// `\n`, `\x1b` and `\u202e`. Escaping twice changes nothing more.
std::string escaped(std::string_view text);

/// `escaped`, and cut to fit on a line.
std::string shortened(std::string_view text);

/// The same for metadata. A long list shows its start and its length, at a cost that does not
/// depend on that length.
std::string brief(const MetadataValue& value);

/// ASCII text, broken at spaces into lines of at most `width`. A longer word has a line to itself.
std::string wrapped(std::string text, std::size_t width);

/// `124,439,808`
std::string grouped(std::uint64_t number);

/// `1 tensor`, `1,024 tensors`
std::string counted(std::uint64_t number, std::string_view noun);

/// `768 B`, `1.19 GB`, in powers of 1000.
std::string size_text(std::uint64_t bytes);

}  // namespace loadstone::cli
