#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "formats/contents.h"
#include "formats/sets/choose.h"
#include "formats/sets/names.h"
#include "io/store.h"

namespace loadstone::formats {

/// Opens the paths of one checkpoint: files, shard indexes and folders. Only its first files keep
/// their descriptors, so that a set of any size opens within the limit on open files.
class PathOpener {
 public:
  explicit PathOpener(const OpenOptions& options) : options_(options) {}

  /// A set that is being replaced opens as the whole old one or the whole new one. A part of a
  /// split file opens as all its parts, or as nothing if an earlier call has opened them.
  Contents open(const io::Place& place);

 private:
  Contents open_once(const Path& path);
  Contents open_folder(const Path& folder);
  /// Nothing if the folder is no checkpoint of distributed training.
  std::optional<Contents> open_ranks(const Path& folder, const io::FolderListing& listing);
  /// Nothing if the folder has no models in its subfolders.
  std::optional<Contents> open_subfolders(const Path& folder, const io::FolderListing& listing);
  Contents open_set(const Path& folder, const WeightSet& set);
  Contents open_file_or_index(const Path& path, bool folder_was_given = false);
  Contents open_all_parts(const Path& folder, const ShardNumber& part);
  Contents open_weights(const Path& path, const std::shared_ptr<Source>& file,
                        const std::string& head);
  Contents open_listed_shard(const Path& index, const Path& shard);
  Contents open_shard(const Path& path);
  std::shared_ptr<Source> open_file(const Path& path);
  void count_as_open(Source& source);
  io::Place place_of(const Path& path) const { return {store_, path}; }

  const OpenOptions& options_;
  std::shared_ptr<const io::Store> store_;  // Of the path that is being opened.
  std::size_t files_opened_ = 0;
  std::set<Path> sets_opened_;
  Path set_being_opened_;
  FileVersions versions_;  // Of the path that is being opened.
  bool replaced_meanwhile_ = false;
};

}  // namespace loadstone::formats
