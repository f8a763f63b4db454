#pragma once

#include <optional>
#include <string>
#include <vector>

#include "formats/training/joiner.h"
#include "io/path.h"

// Checkpoints that many ranks have saved, each with a part of every tensor. docs/training.md
// describes the layouts.

namespace loadstone::formats::training {

/// The whole tensors of the checkpoint in this folder, or in the subfolder that a trainer keeps it
/// in. Nothing if there is none, or if a finished model lies beside it.
std::optional<Contents> open_folder(const io::Place& folder, const io::FolderListing& listing,
                                    const OpenOptions& options, const FileOpener& open_file);

/// Whether the names alone suggest such a checkpoint.
bool may_have_ranks(const io::FolderListing& listing);

/// Whether this is the folder of one of verl's steps. Its models lie in subfolders, and its own
/// `data.pt` is only the state of the data loader.
bool is_step_of_verl(const io::FolderListing& listing);

/// Whether a file of this name means nothing alone, so that its path stands for its folder.
bool stands_for_its_folder(const std::string& name);

/// Warns if a file that was opened by itself holds only one rank's part of its tensors. The parser
/// of pickles does so for DTensors.
void warn_if_one_rank(Description& file);

/// For a folder that cannot be listed: the names that are worth asking for, given those that are
/// known to be there. Asking again with the new ones finds all the ranks' files in a few rounds.
std::vector<std::string> names_to_probe(const std::vector<std::string>& found);

}  // namespace loadstone::formats::training
