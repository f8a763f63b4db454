#pragma once

#include <map>
#include <memory>
#include <string>

#include "io/store.h"

namespace loadstone::remote {

/// The Hub's repositories that have been met, so that each is pinned to one commit.
using Repositories = std::map<std::string, std::shared_ptr<const io::Store>>;

/// What a path or a URL means. It makes no request, and nor does anything that follows from a path.
io::Place locate(const Path& path_or_url, Repositories* known = nullptr);

/// Ends a message about a path that does not exist, if that looks like `owner/name` on the Hub,
/// and there is no folder `owner`. Otherwise it is empty.
std::string hub_suggestion(const Path& path);

}  // namespace loadstone::remote
