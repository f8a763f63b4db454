#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "formats/sets/destination.h"
#include "formats/sets/shard_index.h"
#include "formats/sets/side_files.h"
#include "io/descriptor.h"
#include "io/file_sink.h"

namespace loadstone::formats {

/// Replaces the set of weights at a destination, so that at every moment the whole old set or the
/// whole new one opens. New files are written in a hidden staging folder. Shards then go live in
/// steps: the index is switched to the staged files, those are linked to their final names, the
/// index is switched to the final names, and the old set is removed. Where the format has no index,
/// it is removed last.
class SetSaver {
 public:
  struct Plan {
    Destination destination;
    /// With one shard, the set is a single file and gets no index. With none, only the side files
    /// are saved, and no weights are replaced.
    ShardIndex index;
    std::uint64_t total_size = 0;
    SideFiles side_files;
    bool sync = true;
    bool overwrite = true;
  };

  /// Checks the destination, and changes nothing.
  explicit SetSaver(Plan plan);
  SetSaver(const SetSaver&) = delete;
  SetSaver& operator=(const SetSaver&) = delete;
  /// Discards whatever has not gone live.
  ~SetSaver();

  std::vector<Path> files() const;
  /// The files of the old set that no new file takes the place of.
  std::vector<Path> deleted_files() const;
  /// Committing the sink of a set's only file may publish it; committing one of several never does.
  std::shared_ptr<io::FileSink> open_shard(std::size_t shard);
  /// Makes even a single file pass through the staging folder. Call it before `open_shard`.
  void always_stage() { is_staged_ = true; }
  /// Where a staged shard is, once its sink has been committed.
  Path staged_path(std::size_t shard) const { return staging_ / plan_.index.shards[shard]; }
  /// Makes the folder and the staging folder, if they have not been made. Writing does so too.
  void make_staging();
  /// Writes all else that takes space on the disk. Call it after every shard's sink has been
  /// committed. It changes nothing that opens.
  void stage();
  /// Throws unless the new files may take their places now.
  void check_destination() const;
  /// Call it after `stage`.
  void commit();

 private:
  bool is_sharded() const { return plan_.index.shards.size() > 1; }
  bool keeps_index() const {
    return is_sharded() && plan_.destination.format->sharding == Sharding::Indexed;
  }
  Path final_path(const Path& name) const;
  std::vector<std::string> replaced_weights() const;
  /// The names of the old set's files, with the shards that `abandoned` saves have left.
  std::vector<std::string> old_files(const std::vector<Path>& abandoned) const;
  std::shared_ptr<io::FileSink> open_staged(const Path& name, const Path& final_name);
  void stage_index(const std::string& name, std::string_view folder_prefix);
  /// Makes the set visible, by moving its one file or its index to `name`.
  void publish(const Path& finished, const std::string& name) const;
  void publish_shards(const std::vector<std::string>& replaced);
  void publish_side_files();
  void remove_replaced(const std::vector<std::string>& replaced) const;
  /// The staging folders that killed or failed saves of this set have left.
  std::vector<Path> abandoned_staging() const;
  void sync(const Path& folder) const;

  Plan plan_;
  Path folder_;     // Absolute.
  bool is_staged_;  // If not, one file replaces at most one, and its sink does it all.
  std::vector<Path> made_folders_;
  Path staging_;                  // Empty until it is made.
  io::Descriptor staging_lock_;   // Tells other savers that the staging folder is in use.
  bool staging_is_live_ = false;  // The index points into it, or the next save needs it.
};

}  // namespace loadstone::formats
