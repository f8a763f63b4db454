#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "remote/aws/keys.h"

// The XML that S3 and STS answer with. These are pure functions, which take any bytes.

namespace loadstone::remote::aws {

struct ListingPage {
  std::vector<std::string> keys{};   ///< Of objects, and of the common prefixes.
  std::string continuation_token{};  ///< Empty on the last page.
};

/// The answer to ListObjectsV2, or nothing if the text is not a whole one.
std::optional<ListingPage> listing_page_in(std::string_view xml);

/// The code of a refusal, such as `NoSuchKey`, or an empty string. The text may be cut short.
std::string error_code_in(std::string_view xml);

/// The answer to AssumeRole or AssumeRoleWithWebIdentity. Throws `Malformed`.
Keys keys_in_sts_xml(std::string_view xml);

}  // namespace loadstone::remote::aws
