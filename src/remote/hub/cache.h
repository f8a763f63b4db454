#pragma once

#include <functional>
#include <optional>
#include <string>

#include "io/descriptor.h"
#include "remote/hub/listings.h"
#include "remote/hub/location.h"

namespace loadstone::remote {

/// One repository's part of huggingface_hub's cache.
class HubCache {
 public:
  explicit HubCache(const HubLocation& location);

  const Path& folder() const noexcept { return folder_; }
  Path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }
  Path blob(const std::string& etag) const { return folder_ / "blobs" / etag; }

  /// What the revision meant when it was last downloaded, with the files that are here.
  std::optional<Commit> commit() const;

  /// All the files of a commit, if a pull or huggingface_hub has recorded them.
  std::optional<Commit> listing(const std::string& commit) const;
  /// Whether huggingface_hub has noted that the commit has no such file.
  bool knows_absent(const std::string& commit, const std::string& file) const;

  /// Waits for other downloads of this blob, huggingface_hub's too. It is held while it is open.
  io::Descriptor lock(const std::string& etag, const std::function<void()>& while_waiting) const;
  void link(const std::string& commit, const std::string& file, const std::string& etag) const;
  /// Makes the revision mean this commit.
  void remember(const std::string& commit) const;
  /// Records a whole listing, which only saves requests. So a cache that is read-only goes without.
  void remember_listing(const Commit& whole) const;

 private:
  std::string revision_;
  Path folder_;
};

/// False for a broken link.
bool is_cached(const Path& file);
/// The hash of a file in a snapshot: the name of its blob, or without links, its SHA-256.
std::string hash_in_cache(const Path& file);
void make_folder_for(const Path& file);

}  // namespace loadstone::remote
