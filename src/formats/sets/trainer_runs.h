#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/store.h"
#include "loadstone/error.h"

// What a trainer leaves in its output folder: a `checkpoint-N` folder for each save, and beside the
// weights the state that it needs to resume.

namespace loadstone::formats {

/// Whether a file or a folder of this name serves only to resume training.
bool is_trainer_state(const std::string& name);

/// Of a folder that has `checkpoint-N` folders and no weights of its own, the latest of those that
/// is finished; a line that says which is then added to `warnings`. Nothing for any other folder.
std::optional<io::Place> latest_checkpoint(const io::Place& folder,
                                           const io::FolderListing& listing,
                                           std::vector<Warning>& warnings);
/// The same for any place, which is itself the result unless it is such a folder.
io::Place latest_checkpoint_or_itself(const io::Place& place, std::vector<Warning>& warnings);

/// The folder above one that is called `checkpoint-N`. Nothing for a folder of another name.
std::optional<io::Place> run_of_checkpoint(const io::Place& folder);

}  // namespace loadstone::formats
