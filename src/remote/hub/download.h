#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "io/store.h"

namespace loadstone::remote {

class HubStore;
struct HubLocation;

/// Brings files of one commit of a repository into the Hub's cache.
class HubDownload {
 public:
  /// Hears how many of the `bytes` are done, even while nothing comes. It throws to stop.
  using Report = std::function<void(std::uint64_t done)>;
  using Take = std::function<void(std::span<const std::byte>)>;
  /// Gives `take` the source's bytes from `offset` on, in order, and calls `meanwhile` often.
  using Fetch = std::function<void(const std::shared_ptr<const Source>&, std::uint64_t offset,
                                   const Take& take, const std::function<void()>& meanwhile)>;

  /// From what follows `hf://`. It chooses the files, as `PullOptions::include` says.
  HubDownload(const std::string& location, const std::vector<std::string>& include);

  /// Of the files that are not in the cache's snapshot.
  std::uint64_t bytes() const noexcept { return bytes_; }
  /// Gives the place in the cache of the folder or file that was asked for.
  std::filesystem::path run(const Fetch& fetch, const Report& report);
  std::vector<Warning> warnings() const { return root_.store->warnings(); }

 private:
  explicit HubDownload(const HubLocation& location);

  std::set<std::string> model_files() const;
  std::set<std::string> matching_files(const std::vector<std::string>& globs) const;
  void download(const std::string& file, const Fetch& fetch, const Report& report);

  const std::shared_ptr<const HubStore> hub_;
  const io::Place root_;
  const std::string asked_;
  std::vector<std::string> absent_;
  std::uint64_t bytes_ = 0;
  std::uint64_t done_ = 0;
};

}  // namespace loadstone::remote
