#include "remote/hub/cache.h"

#include <re2/re2.h>

#include <algorithm>

#include "io/folder.h"
#include "remote/hub/environment.h"

namespace loadstone::remote {
namespace {

namespace fs = std::filesystem;

void add_files(const fs::path& snapshot, const fs::path& folder, std::vector<std::string>& files) {
  const io::FolderListing listing = io::list_folder(snapshot / folder);
  for (const std::string& name : listing.files) {
    if (is_cached(snapshot / folder / name)) files.push_back(folder / name);
  }
  for (const std::string& name : listing.folders) add_files(snapshot, folder / name, files);
}

}  // namespace

bool is_cached(const fs::path& file) {
  std::error_code absent;
  return fs::is_regular_file(file, absent);
}

void make_folder_for(const fs::path& file) {
  std::vector<fs::path> made;
  io::make_folders(file.parent_path(), made);
}

HubCache::HubCache(const HubLocation& location) : revision_(location.revision) {
  std::string name = location.kind + '/' + location.id;
  RE2::GlobalReplace(&name, "/", "--");
  folder_ = hub_cache_root() / name;
}

std::optional<Commit> HubCache::commit() const {
  Commit commit{is_commit_hash(revision_) ? revision_ : word_in(folder_ / "refs" / revision_), {}};
  if (!is_commit_hash(commit.hash) || !io::is_folder(snapshot(commit.hash))) return std::nullopt;
  add_files(snapshot(commit.hash), "", commit.files);
  std::ranges::sort(commit.files);
  return commit;
}

io::Descriptor HubCache::lock(const std::string& etag,
                              const std::function<void()>& while_waiting) const {
  const fs::path file = folder_.parent_path() / ".locks" / folder_.filename() / (etag + ".lock");
  make_folder_for(file);
  while (true) {
    if (std::optional<io::Descriptor> held = io::try_lock_file(file)) return std::move(*held);
    while_waiting();
    pause_for(std::chrono::milliseconds(100));
  }
}

void HubCache::link(const std::string& commit, const std::string& file,
                    const std::string& etag) const {
  const fs::path entry = snapshot(commit) / file;
  make_folder_for(entry);
  // Without symbolic links, a snapshot holds the files themselves.
  if (!io::try_symlink(blob(etag).lexically_relative(entry.parent_path()), entry)) {
    io::move_file(blob(etag), entry, true);
  }
}

void HubCache::remember(const std::string& commit) const {
  const fs::path ref = folder_ / "refs" / revision_;
  if (revision_ == commit || word_in(ref) == commit) return;
  make_folder_for(ref);
  const std::shared_ptr<Sink> sink = file_sink(ref);
  sink->write(0, std::as_bytes(std::span(commit)));
  sink->commit();
}

}  // namespace loadstone::remote
