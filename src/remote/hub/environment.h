#pragma once

#include <string>

#include "io/path.h"

// What huggingface_hub takes from the environment, taken in the same way.

namespace loadstone::remote {

/// Empty if there is none.
std::string hub_token();
/// With no slash at its end.
std::string hub_endpoint();
bool is_hub_offline();
Path hub_cache_root();

/// A small file's text without the blanks around it. Empty if there is no such file.
std::string word_in(const Path& file);

}  // namespace loadstone::remote
