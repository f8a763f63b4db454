#pragma once

#include "formats/contents.h"
#include "formats/sets/side_files.h"
#include "io/path.h"

namespace loadstone::formats {

/// What to carry to `to` beside the components of `whole`: the other files and folders of the
/// folder that it was opened from. Files of weights, and folders that hold any, are left out. `to`
/// is empty if the files go to no folder. Throws if a file that loaders need cannot be read.
SideFiles find_files_beside_components(const Description& whole, const Path& to);

}  // namespace loadstone::formats
