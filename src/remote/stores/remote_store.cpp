#include "remote/stores/remote_store.h"

#include <algorithm>
#include <set>

#include "core/messages.h"
#include "remote/http/overlap.h"

namespace loadstone::remote {

std::string RemoteStore::key_of(const Path& path) const {
  return path.text().substr(std::min(root_.size() + 1, path.text().size()));
}

std::string RemoteStore::prefix_of(const Path& folder) const {
  const std::string key = key_of(folder);
  return key.empty() || key.ends_with('/') ? key : key + '/';
}

RemoteStore::Outcome RemoteStore::outcome_of(const Path& path) const {
  std::unique_lock lock(mutex_);
  if (const auto known = outcomes_.find(path.text()); known != outcomes_.end())
    return known->second;
  lock.unlock();
  Outcome outcome;
  try {
    outcome.file = std::make_shared<HttpFile>(
        std::make_unique<Resource>(client_, path.text(), route_to(path)));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::FileNotFound && error.code() != ErrorCode::AccessDenied) throw;
    outcome.refusal = error;
  }
  lock.lock();
  return outcomes_.try_emplace(path.text(), std::move(outcome)).first->second;
}

std::shared_ptr<Source> RemoteStore::open(const Path& path) const {
  const Outcome outcome = outcome_of(path);
  if (outcome.refusal) throw Error(*outcome.refusal);
  return outcome.file;
}

bool RemoteStore::exists(const Path& path) const { return outcome_of(path).file != nullptr; }

std::string RemoteStore::version(const Path& /*path*/, const Source& opened) const {
  return dynamic_cast<const HttpFile&>(opened).version();
}

void RemoteStore::expect(std::span<const Path> paths) const {
  overlap(paths.size(), [&](std::size_t i) { outcome_of(paths[i]); });
}

std::vector<Warning> RemoteStore::warnings() const {
  const std::lock_guard lock(mutex_);
  const auto spooled = std::ranges::find_if(outcomes_, [](const auto& each) {
    const std::shared_ptr<HttpFile>& file = each.second.file;
    return file && file->is_spooled() && file->size() > 16 * kMiB;
  });
  if (spooled == outcomes_.end()) return {};
  return {{WarningCode::Ignored,
           fmt::format("{}: the server ignores ranges, so reading a tensor fetches the whole file "
                       "into memory",
                       spooled->first)}};
}

io::FolderListing listing_under(const std::string& prefix, const std::vector<std::string>& keys) {
  std::set<std::string> files;
  std::set<std::string> folders;
  for (const std::string& key : keys) {
    if (!key.starts_with(prefix)) continue;
    const std::size_t slash = key.find('/', prefix.size());
    const std::string name = key.substr(prefix.size(), slash - prefix.size());
    if (name.empty() || name == "." || name == "..") continue;
    (slash == std::string::npos ? files : folders).insert(name);
  }
  return {{files.begin(), files.end()}, {folders.begin(), folders.end()}};
}

}  // namespace loadstone::remote
