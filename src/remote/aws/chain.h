#pragma once

#include <memory>
#include <string>

#include "remote/aws/config.h"
#include "remote/aws/key_cache.h"

namespace loadstone::remote::aws {

/// As whom requests are made.
struct Identity {
  std::shared_ptr<KeyCache> keys{};  ///< Null if requests go unsigned.
  /// For a refusal's message: which source gave the keys, or which were tried.
  std::string explanation{};
};

/// Takes the first source that is set up, in the order of AWS's SDKs, and fetches nothing yet.
/// Throws if that source is set up wrongly, or if a profile was asked for and nothing gives keys.
/// `place` begins the errors of later fetches.
Identity find_identity(const Config& config, const std::string& place);

}  // namespace loadstone::remote::aws
