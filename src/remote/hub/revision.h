#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "remote/hub/cache.h"
#include "remote/hub/repository.h"

namespace loadstone::remote {

/// An opening takes the cached commit as soon as the Hub fails. An update first waits for a Hub
/// that answers that it is busy.
enum class Purpose : std::uint8_t { Open, Update };

/// Pins a revision to one commit at first use, and learns that commit's files only as far as they
/// are needed. So the cache serves what it holds without the Hub, and the Hub is still asked for
/// whatever the cache lacks. Safe to share between threads.
class PinnedRevision {
 public:
  /// Where a list of files comes from, which says what a file's absence from it means.
  enum class Basis : std::uint8_t {
    WholeListing,
    Summary,           ///< The Hub's first answer, for a repository too large for it.
    CacheUnasked,      ///< The revision is a commit's hash, and the Hub has not been asked.
    CacheAfterOneTry,  ///< The Hub failed one short attempt.
    CacheAlone,        ///< Offline, or the Hub failed every attempt.
  };
  struct Listing : Commit {
    Basis basis = Basis::WholeListing;
  };
  using SharedListing = std::shared_ptr<const Listing>;

  PinnedRevision(Repository repository, Purpose purpose)
      : repository_(std::move(repository)), cache_(repository_.location()), purpose_(purpose) {}

  const Repository& repository() const noexcept { return repository_; }
  const HubCache& cache() const noexcept { return cache_; }

  /// The files that are known so far.
  SharedListing known() const;
  /// All the files; or those in the cache, if the Hub fails.
  SharedListing listed() const;
  /// The same for a caller that the cache cannot serve: the Hub gets all its attempts, and its
  /// failure is thrown.
  SharedListing listed_by_the_hub() const;

  /// The same link for each call with that file.
  std::shared_ptr<SignedLink> link_to(const std::string& file) const;
  /// Why the cache stands in for the Hub, if it does.
  std::optional<Warning> fallback_warning() const;

 private:
  // These need the mutex.
  void pin() const;
  void pin_on_the_hub(const std::optional<Commit>& cached,
                      const std::optional<std::string>& sample) const;
  void list_whole(const Repository& repository) const;
  void keep(Commit commit, Basis basis) const;
  void fall_back(Commit cached, Basis basis, const Error& cause) const;

  const Repository repository_;
  const HubCache cache_;
  const Purpose purpose_;
  mutable std::mutex mutex_;
  mutable SharedListing listing_;
  mutable std::optional<Warning> fallback_warning_;
  mutable std::map<std::string, std::shared_ptr<SignedLink>> links_;
};

}  // namespace loadstone::remote
