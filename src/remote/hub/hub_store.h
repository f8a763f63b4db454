#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "remote/hub/revision.h"
#include "remote/stores/remote_store.h"

namespace loadstone::remote {

/// One commit of a repository on the Hub. Files that are in the cache are read from there.
class HubStore final : public RemoteStore {
 public:
  /// Gives the path of a copy, outside the cache, of the file with this hash; or an empty path.
  using FindCopy = std::function<Path(const std::string& file, const std::string& hash)>;

  /// `threads` files are opened at a time.
  explicit HubStore(const HubLocation& location, Purpose purpose = Purpose::Open,
                    unsigned threads = io::kConnections, FindCopy find_copy = {});

  std::shared_ptr<Source> open(const Path& path) const override;
  bool exists(const Path& path) const override;
  bool is_folder(const Path& path) const override;
  io::FolderListing list(const Path& folder) const override;
  io::FolderListing list_with_set(const Path& folder, const std::string& set) const override;
  std::string version(const Path& path, const Source& opened) const override;
  void expect(std::span<const Path> paths) const override;
  std::vector<Warning> warnings() const override;

  // For downloading. Files are named by their paths within the repository.

  const PinnedRevision& revision() const noexcept { return revision_; }
  /// Passes over any copy on this machine.
  std::shared_ptr<Source> open_on_server(const std::string& file) const;
  std::set<std::string> files_opened() const;

 private:
  Route route_to(const Path& path) const override;
  void require_file(const Path& path) const;

  const PinnedRevision revision_;
  const unsigned threads_;
  const FindCopy find_copy_;
  mutable std::mutex opened_mutex_;
  mutable std::set<std::string> opened_;
};

}  // namespace loadstone::remote
