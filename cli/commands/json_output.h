#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "loadstone/metadata.h"

namespace loadstone::cli {

using Json = nlohmann::ordered_json;

/// On one line, and in ASCII, so that no control character reaches a terminal. JSON has no
/// infinity, so that becomes null.
std::string dump(const Json& json);

Json json_of(const MetadataValue& value);

}  // namespace loadstone::cli
