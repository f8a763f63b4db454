#include "remote/hub/plain_folder.h"

#include "core/messages.h"
#include "io/folder.h"
#include "remote/hub/cache.h"
#include "remote/hub/partial_files.h"

namespace loadstone::remote {
namespace {

constexpr const char* kHiddenStem = ".loadstone-pull-";

bool is_link(const Path& path) {
  return io::kind_of(path, io::system::Links::Keep) == io::system::Kind::Link;
}

}  // namespace

bool PlainFolder::has_content(const std::string& file, const std::string& hash) const {
  std::unique_lock lock(mutex_);
  if (matches_.contains({file, hash})) return true;
  lock.unlock();
  if (!is_cached(path_ / file) || hash_of_file(path_ / file, hash) != hash) return false;
  lock.lock();
  matches_.emplace(file, hash);
  return true;
}

bool PlainFolder::lacks(const std::string& file, const std::string& hash) const {
  const Path path = path_ / file;
  if (!io::entry_exists(path)) return true;
  if (has_content(file, hash)) return is_link(path);
  fail(ErrorCode::FileExists,
       "{}: it exists, and is not what the repository has; move it away, or pull into another "
       "folder",
       path.text());
}

BlobTarget PlainFolder::target_for(const std::string& file, const std::string& hash) const {
  const Path path = path_ / file;
  return {path, path.parent_path() / (kHiddenStem + hash), hash, is_link(path)};
}

void PlainFolder::discard_abandoned_beside(const std::set<std::string>& files) const {
  std::set<Path> folders;
  for (const std::string& file : files) folders.insert((path_ / file).parent_path());
  for (const Path& folder : folders) {
    for (const PartialFile& partial : find_partial_files(folder / kHiddenStem)) {
      if (partial.is_abandoned) io::discard_tree(partial.path);
    }
  }
}

}  // namespace loadstone::remote
