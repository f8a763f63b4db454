#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "io/store.h"
#include "loadstone/pull.h"

namespace loadstone::remote {

class HubStore;
class PlainFolder;
struct HubLocation;

/// Brings files of one commit of a repository into the Hub's cache, or into a folder.
class HubDownload {
 public:
  /// Hears how many of the `bytes` are done, even while nothing comes. It throws to stop.
  using Report = std::function<void(std::uint64_t done)>;
  using Take = std::function<void(std::span<const std::byte>)>;
  /// Gives `take` the source's bytes from `offset` on, in order, and calls `meanwhile` often.
  using Fetch = std::function<void(const std::shared_ptr<const Source>&, std::uint64_t offset,
                                   const Take& take, const std::function<void()>& meanwhile)>;

  /// It chooses the files, and refuses a folder in which one would replace other content.
  HubDownload(const HubLocation& location, const PullOptions& options);

  /// Of the files that are not yet in their places.
  std::uint64_t bytes() const noexcept { return bytes_; }
  /// Gives the place on this machine of the folder or file that was asked for.
  Path run(const Fetch& fetch, const Report& report);
  /// Also of another model's files in the folder, which loaders would take for this one's.
  std::vector<Warning> warnings() const;

 private:
  Path snapshot() const;
  std::string hash_of(const std::string& file) const;
  void add_to_cache(const std::string& file, const Fetch& fetch, const Report& report) const;
  void add_to_folder(const std::string& file, const Fetch& fetch, const Report& report) const;

  const std::shared_ptr<const PlainFolder> folder_;  // Null for the cache.
  const std::shared_ptr<const HubStore> hub_;
  const io::Place root_;
  const std::string asked_;
  std::set<std::string> files_;
  std::vector<std::pair<std::string, std::uint64_t>> absent_;  // With their sizes.
  std::uint64_t bytes_ = 0;
};

}  // namespace loadstone::remote
