#pragma once

#include <set>
#include <string>
#include <vector>

#include "remote/hub/hub_store.h"

namespace loadstone::remote {

/// The files that a pull of `asked` takes, as `PullOptions::include` says. `root` is the repository
/// in `hub`, and the other paths are relative to it.
std::set<std::string> files_to_pull(const HubStore& hub, const io::Place& root,
                                    const std::string& asked,
                                    const std::vector<std::string>& include);

}  // namespace loadstone::remote
