#pragma once

#include <optional>
#include <string>
#include <string_view>

// OpenSSL has these too, but a build without remote sources does not link it.

namespace loadstone::models::tokenizer {

std::string to_base64(std::string_view bytes);

/// Nothing if `text` is not base64. Its padding may be left out.
std::optional<std::string> from_base64(std::string_view text);

}  // namespace loadstone::models::tokenizer
