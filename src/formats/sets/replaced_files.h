#pragma once

#include <string>
#include <vector>

#include "formats/sets/destination.h"
#include "io/store.h"

namespace loadstone::formats {

/// The names of the files in `folder` that make up the set called `set` now: its single file, and
/// its index with the shards that the index names; or, with neither, its numbered shards. The index
/// comes last, so that a removal that is cut short can be finished by the next save.
std::vector<std::string> replaced_files(const Path& folder, const std::string& set);

/// Throws if saving what was opened from `sources` would destroy the rest of their own shard set.
void require_whole_set_replaced(const Destination& destination,
                                const std::vector<std::string>& sources);

/// The files in `folder` that are named as the set's shards are, of any count.
std::vector<std::string> numbered_shards(const io::Place& folder, const std::string& set);

/// Takes out of `doomed` each name that leads to an entry in `kept`. Where case is ignored, as on
/// Windows and macOS, one file has many names.
void spare_same_entries(const Path& folder, const std::vector<std::string>& kept,
                        std::vector<std::string>& doomed);

}  // namespace loadstone::formats
