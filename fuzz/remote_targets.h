#pragma once

#include <string_view>

// What a server sends, and the addresses that users paste. Each is a `Target::run`.

namespace loadstone::fuzz {

/// A status line and header lines.
bool http_response(std::string_view input);
/// The summary of a revision, or a page of a tree.
bool hub_listing(std::string_view input);
/// A listing or a refusal of S3, or the keys that STS gives.
bool s3_xml(std::string_view input);
/// An `hf://` URL, or an address on the Hub.
bool hub_address(std::string_view input);

}  // namespace loadstone::fuzz
