#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "io/path.h"

// The files in which downloads grow. On some file systems everybody gets the lock, so each download
// has a file of its own, and any other may belong to a download that is still going on.

namespace loadstone::remote {

struct PartialFile {
  Path path;
  std::uint64_t size = 0;
  /// Its download has said that it has stopped, or has been silent for longer than any wait.
  bool is_abandoned = false;
  /// A current huggingface_hub made it, which fails if it loses the file.
  bool is_foreign = false;
};

/// A name that nobody else uses, which begins with `stem`.
Path new_partial_name(const Path& stem);
/// Those in the folder of `stem` whose names begin with its name. The longest comes first.
std::vector<PartialFile> find_partial_files(const Path& stem);

/// Renames the file, so that the next download knows that it may take it.
void abandon_partial_file(const Path& path) noexcept;
/// Moves an abandoned file to `own`. False if another download was quicker.
bool take_over_partial_file(const Path& abandoned, const Path& own);

/// Call it once the whole file is in place. A download of Loadstone's that loses its partial file
/// then finds the whole one, and succeeds.
void discard_partial_files(const Path& stem);

}  // namespace loadstone::remote
