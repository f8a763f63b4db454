#include "remote/hub/hub_store.h"

#include <algorithm>

#include "core/messages.h"
#include "io/file.h"
#include "remote/http/overlap.h"
#include "remote/hub/environment.h"
#include "remote/stores/stores.h"

namespace loadstone::remote {

namespace fs = std::filesystem;

/// Resolves one file once, and once more for all threads when its signed URL expires.
class HubStore::Link {
 public:
  Link(std::shared_ptr<const Repository> repository, std::string commit, std::string file)
      : repository_(std::move(repository)), commit_(std::move(commit)), file_(std::move(file)) {}

  ResolvedFile get(const std::string& expired = {}) {
    const std::lock_guard lock(mutex_);
    if (!resolved_ || resolved_->request.url == expired)
      resolved_ = repository_->resolve(commit_, file_);
    return *resolved_;
  }

 private:
  std::shared_ptr<const Repository> repository_;
  std::string commit_;
  std::string file_;
  std::mutex mutex_;
  std::optional<ResolvedFile> resolved_;
};

HubStore::HubStore(const HubLocation& location)
    : RemoteStore(location.root, HttpSettings::from_environment("HF_HUB_DOWNLOAD_TIMEOUT")),
      repository_(std::make_shared<Repository>(location, shared_client())),
      cache_(location) {}

const Commit& HubStore::commit() const {
  const std::lock_guard lock(state_mutex_);
  if (!commit_) pin();
  return *commit_;  // NOLINT(bugprone-unchecked-optional-access): `pin` sets it or throws.
}

void HubStore::pin() const {
  if (is_hub_offline()) {
    is_offline_ = true;
    commit_ = cache_.commit();
    if (commit_) return;
    fail(ErrorCode::FileNotFound,
         "{}: HF_HUB_OFFLINE is set, and it is not in the cache at {}; pull it first", root(),
         cache_.folder().native());
  }
  try {
    commit_ = repository_->commit();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::Network) commit_ = cache_.commit();
    if (!commit_) throw;
    is_offline_ = true;
    unreachable_ = {WarningCode::Ignored,
                    fmt::format("{}; using the cached commit {}", error.what(), commit_->hash)};
  }
}

bool HubStore::exists(const fs::path& path) const {
  return std::ranges::binary_search(commit().files, key_of(path)) || is_folder(path);
}

bool HubStore::is_folder(const fs::path& path) const {
  const std::string prefix = prefix_of(path);
  const auto next = std::ranges::lower_bound(commit().files, prefix);
  return prefix.empty() || (next != commit().files.end() && next->starts_with(prefix));
}

io::FolderListing HubStore::list(const fs::path& folder) const {
  return listing_under(prefix_of(folder), commit().files);
}

std::shared_ptr<HubStore::Link> HubStore::link_to(const std::string& file) const {
  const std::string& hash = commit().hash;
  const std::lock_guard lock(state_mutex_);
  return links_.try_emplace(file, std::make_shared<Link>(repository_, hash, file)).first->second;
}

ResolvedFile HubStore::resolve(const std::string& file) const { return link_to(file)->get(); }

Route HubStore::route_to(const fs::path& path) const {
  return {[link = link_to(key_of(path))](const std::string& expired) {
            return link->get(expired).request;
          },
          [repository = repository_](std::string_view place, const Response& response) {
            repository->refuse(place, response);
          },
          true};
}

std::shared_ptr<Source> HubStore::open(const fs::path& path) const {
  const std::string file = key_of(path);
  const std::vector<std::string>& files = commit().files;
  if (!std::ranges::binary_search(files, file)) {
    const std::vector<std::string_view> names(files.begin(), files.end());
    fail(
        ErrorCode::FileNotFound, "{}: {}{}", path.native(),
        is_offline_ ? "offline, and the cache has no such file" : "the repository has no such file",
        did_you_mean(file, names));
  }
  {
    const std::lock_guard lock(state_mutex_);
    opened_.insert(file);
  }
  if (const fs::path cached = cache_.snapshot(commit().hash) / file; is_cached(cached)) {
    return std::make_shared<io::File>(cached);
  }
  const ResolvedFile resolved = resolve(file);
  if (!resolved.etag.empty() && is_cached(cache_.blob(resolved.etag))) {  // From another commit.
    return std::make_shared<io::File>(cache_.blob(resolved.etag), path.native());
  }
  std::shared_ptr<Source> source = RemoteStore::open(path);
  if (resolved.size.value_or(source->size()) != source->size()) {
    fail(ErrorCode::Network, "{}: the Hub says that it has {} bytes, and serves {}", path.native(),
         grouped(*resolved.size), grouped(source->size()));
  }
  return source;
}

void HubStore::expect(std::span<const fs::path> paths) const {
  overlap(paths.size(), [&](std::size_t i) { open(paths[i]); });
}

std::vector<Warning> HubStore::warnings() const {
  std::vector<Warning> all = RemoteStore::warnings();
  const std::lock_guard lock(state_mutex_);
  if (unreachable_) all.push_back(*unreachable_);
  return all;
}

std::set<std::string> HubStore::files_opened() const {
  const std::lock_guard lock(state_mutex_);
  return opened_;
}

io::Place hub_place(const std::string& location, Repositories* known) {
  const HubLocation parts = HubLocation::parse(location);
  std::shared_ptr<const io::Store> store = std::make_shared<HubStore>(parts);
  if (known != nullptr) store = known->try_emplace(parts.root, store).first->second;
  return {store, parts.file.empty() ? parts.root : parts.root + '/' + parts.file};
}

}  // namespace loadstone::remote
