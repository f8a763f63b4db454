#include "remote/hub/revision.h"

#include <algorithm>

#include "core/messages.h"
#include "formats/sets/choose.h"
#include "remote/hub/environment.h"
#include "remote/stores/remote_store.h"

namespace loadstone::remote {
namespace {

/// If the cache seems to hold the file or the folder of weights that was asked for, one such file.
std::optional<std::string> sample_of(const Commit& cached, const std::string& asked) {
  if (cached.has_file(asked)) return asked;
  const std::string prefix = asked.empty() || asked.ends_with('/') ? asked : asked + '/';
  const auto sets = formats::find_sets(listing_under(prefix, cached.files).files);
  const auto lacks_shards = [](const formats::WeightSet& set) { return !set.missing.empty(); };
  if (sets.empty() || std::ranges::any_of(sets, lacks_shards)) return std::nullopt;
  return prefix + sets.front().files.front();
}

/// Whether the Hub is down, or refuses this user, or something else answers in its place.
bool is_failure_of_the_hub(const Error& error) {
  const ErrorCode code = error.code();
  return dynamic_cast<const NoSuchRevision*>(&error) == nullptr &&
         (code == ErrorCode::Network || code == ErrorCode::AccessDenied ||
          code == ErrorCode::FileNotFound || code == ErrorCode::Malformed);
}

}  // namespace

PinnedRevision::SharedListing PinnedRevision::known() const {
  const auto lock = lock_stoppably(mutex_);
  if (!listing_) pin();
  return listing_;
}

PinnedRevision::SharedListing PinnedRevision::listed() const {
  const auto lock = lock_stoppably(mutex_);
  if (!listing_) pin();
  if (listing_->basis == Basis::Summary) list_whole(repository_);
  if (listing_->basis != Basis::CacheUnasked) return listing_;
  try {
    list_whole(repository_.with_one_try(purpose_ == Purpose::Update));
  } catch (const Error& error) {
    if (!is_failure_of_the_hub(error)) throw;
    fall_back(*listing_, Basis::CacheAfterOneTry, error);
  }
  return listing_;
}

PinnedRevision::SharedListing PinnedRevision::listed_by_the_hub() const {
  const auto lock = lock_stoppably(mutex_);
  if (!listing_) pin();
  if (listing_->basis != Basis::WholeListing && listing_->basis != Basis::CacheAlone) {
    list_whole(repository_);
  }
  return listing_;
}

std::shared_ptr<SignedLink> PinnedRevision::link_to(const std::string& file) const {
  const auto lock = lock_stoppably(mutex_);
  if (!listing_) pin();
  std::shared_ptr<SignedLink>& link = links_[file];
  if (!link) link = repository_.link_to(listing_->hash, file);
  return link;
}

std::optional<Warning> PinnedRevision::fallback_warning() const {
  const auto lock = lock_stoppably(mutex_);
  return fallback_warning_;
}

void PinnedRevision::pin() const {
  const HubLocation& location = repository_.location();
  const std::optional<Commit> cached = cache_.commit();
  if (is_hub_offline()) {
    if (cached) return keep(*cached, Basis::CacheAlone);
    fail(ErrorCode::FileNotFound,
         "{}: HF_HUB_OFFLINE is set, and it is not in the cache at {}; pull it first",
         location.root, cache_.folder().text());
  }
  if (!cached) return pin_on_the_hub(std::nullopt, std::nullopt);
  const std::optional<std::string> sample = sample_of(*cached, location.file);
  if (is_commit_hash(location.revision)) {
    if (std::optional<Commit> whole = cache_.listing(cached->hash)) {
      return keep(std::move(*whole), Basis::WholeListing);
    }
    if (sample) return keep(*cached, Basis::CacheUnasked);
  }
  try {
    pin_on_the_hub(cached, sample);
  } catch (const Error& error) {
    if (sample ? !is_failure_of_the_hub(error) : error.code() != ErrorCode::Network) throw;
    fall_back(*cached, sample ? Basis::CacheAfterOneTry : Basis::CacheAlone, error);
  }
}

void PinnedRevision::pin_on_the_hub(const std::optional<Commit>& cached,
                                    const std::optional<std::string>& sample) const {
  Commit latest =
      (sample ? repository_.with_one_try(purpose_ == Purpose::Update) : repository_).summary();
  // A gated repository shows its new commits to everybody, and refuses only their files.
  if (cached && sample && latest.hash != cached->hash && latest.has_file(*sample) &&
      !is_cached(cache_.snapshot(latest.hash) / *sample)) {
    const std::shared_ptr<SignedLink> link = repository_.link_to(latest.hash, *sample);
    link->get();
    links_[*sample] = link;
  }
  const Basis basis = may_be_cut_short(latest) ? Basis::Summary : Basis::WholeListing;
  keep(std::move(latest), basis);
}

void PinnedRevision::list_whole(const Repository& repository) const {
  keep({listing_->hash, repository.tree(listing_->hash)}, Basis::WholeListing);
}

void PinnedRevision::keep(Commit commit, Basis basis) const {
  listing_ = std::make_shared<const Listing>(Listing{std::move(commit), basis});
}

void PinnedRevision::fall_back(Commit cached, Basis basis, const Error& cause) const {
  fallback_warning_ = {WarningCode::Ignored,
                       fmt::format("{}; using the cached commit {}", cause.what(), cached.hash)};
  keep(std::move(cached), basis);
}

}  // namespace loadstone::remote
