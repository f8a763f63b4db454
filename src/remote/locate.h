#pragma once

#include <filesystem>

#include "io/store.h"

namespace loadstone::remote {

/// What a path or a URL means. It makes no request, and nor does anything that follows from a path.
io::Place locate(const std::filesystem::path& path_or_url);

}  // namespace loadstone::remote
