#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "io/descriptor.h"
#include "remote/hub/repository.h"

namespace loadstone::remote {

/// One repository's part of huggingface_hub's cache.
class HubCache {
 public:
  explicit HubCache(const HubLocation& location);

  const std::filesystem::path& folder() const noexcept { return folder_; }
  std::filesystem::path snapshot(const std::string& commit) const {
    return folder_ / "snapshots" / commit;
  }
  std::filesystem::path blob(const std::string& etag) const { return folder_ / "blobs" / etag; }

  /// What the revision meant when it was last downloaded, with the files that are here.
  std::optional<Commit> commit() const;

  /// Waits for other downloads of this blob, huggingface_hub's too. It is held while it is open.
  io::Descriptor lock(const std::string& etag, const std::function<void()>& while_waiting) const;
  void link(const std::string& commit, const std::string& file, const std::string& etag) const;
  /// Makes the revision mean this commit.
  void remember(const std::string& commit) const;

 private:
  std::string revision_;
  std::filesystem::path folder_;
};

/// False for a broken link.
bool is_cached(const std::filesystem::path& file);
void make_folder_for(const std::filesystem::path& file);

}  // namespace loadstone::remote
