#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "remote/hub/cache.h"
#include "remote/stores/remote_store.h"

namespace loadstone::remote {

/// One commit of a repository on the Hub. Files that are in the cache are read from there.
class HubStore final : public RemoteStore {
 public:
  explicit HubStore(const HubLocation& location);

  std::shared_ptr<Source> open(const std::filesystem::path& path) const override;
  bool exists(const std::filesystem::path& path) const override;
  bool is_folder(const std::filesystem::path& path) const override;
  io::FolderListing list(const std::filesystem::path& folder) const override;
  void expect(std::span<const std::filesystem::path> paths) const override;
  std::vector<Warning> warnings() const override;

  // For downloading. Files are named by their paths within the repository.

  /// Pinned at the first call.
  const Commit& commit() const;
  ResolvedFile resolve(const std::string& file) const;
  const HubCache& cache() const noexcept { return cache_; }
  std::set<std::string> files_opened() const;

 private:
  class Link;

  Route route_to(const std::filesystem::path& path) const override;
  std::shared_ptr<Link> link_to(const std::string& file) const;
  void pin() const;

  const std::shared_ptr<const Repository> repository_;
  const HubCache cache_;
  mutable std::mutex state_mutex_;
  mutable std::optional<Commit> commit_;
  mutable bool is_offline_ = false;
  mutable std::optional<Warning> unreachable_;
  mutable std::map<std::string, std::shared_ptr<Link>> links_;
  mutable std::set<std::string> opened_;
};

}  // namespace loadstone::remote
