#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "formats/contents.h"
#include "io/store.h"

// Finds the models in a folder's subfolders, and opens them as one checkpoint.

namespace loadstone::formats {

/// The file in which diffusers names the subfolders of a pipeline.
inline constexpr std::string_view kPipelineIndex = "model_index.json";

/// The subfolders that hold weights. If a pipeline's index names some of them, only those count.
/// Without such an index, a trainer's run folder has none.
std::vector<std::string> find_components(const io::Place& folder, const io::FolderListing& listing,
                                         const Limits& limits);

/// Whether opening the folder means its components, if it has any, and not weights of its own.
/// `is_checkpoint` judges by its content a file that is not named as weights are.
bool may_mean_components(const io::Place& folder, const io::FolderListing& listing,
                         const std::function<bool(const io::Place&)>& is_checkpoint);

/// `open_folder` opens the weights of one subfolder.
Contents open_components(const io::Place& folder, const io::FolderListing& listing,
                         const std::vector<std::string>& names,
                         const std::function<Contents(const Path&)>& open_folder,
                         const Limits& limits);

/// For a folder whose own weights were opened: says how to open the pipeline that it holds too.
void warn_of_unopened_pipeline(const io::FolderListing& listing, Description& opened);

}  // namespace loadstone::formats
