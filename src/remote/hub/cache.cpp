#include "remote/hub/cache.h"

#include <re2/re2.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/stop.h"
#include "formats/sets/names.h"
#include "formats/settings.h"
#include "io/folder.h"
#include "remote/http/retrier.h"
#include "remote/hub/content_digest.h"
#include "remote/hub/environment.h"

namespace loadstone::remote {
namespace {

void add_files(const Path& snapshot, const Path& folder, std::vector<std::string>& files) {
  const io::FolderListing listing = io::list_folder(snapshot / folder);
  for (const std::string& name : listing.files) {
    if (is_cached(snapshot / folder / name)) files.push_back(folder / name);
  }
  for (const std::string& name : listing.folders) add_files(snapshot, folder / name, files);
}

/// Each folder has a `COMMIT.json` whose `files` has a key for each path. The second is
/// huggingface_hub's, which also needs sizes and hashes there that a pull does not have.
constexpr const char* kOwnListings = "listings";
constexpr const char* kTrees = "trees";

void write_small_file(const Path& path, const std::string& content) {
  make_folder_for(path);
  const std::shared_ptr<Sink> sink = file_sink(path.to_standard());
  sink->write(0, std::as_bytes(std::span(content)));
  sink->commit();
}

}  // namespace

bool is_cached(const Path& file) { return io::is_file(file); }

std::string hash_in_cache(const Path& file) {
  std::string blob = io::system::read_link(file).value_or("").filename();
  return RE2::FullMatch(blob, "[0-9a-f]{40}|[0-9a-f]{64}") ? blob : hash_of_file(file, "");
}

void make_folder_for(const Path& file) {
  std::vector<Path> made;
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

std::optional<Commit> HubCache::listing(const std::string& commit) const {
  for (const char* folder : {kOwnListings, kTrees}) {
    const Path file = folder_ / folder / (commit + ".json");
    if (!is_cached(file)) continue;
    try {
      Commit whole{commit};
      for (const std::string& path :
           formats::Settings::parse(word_in(file), file)["files"].keys()) {
        whole.files.push_back(formats::checked_listed_path(file.text(), "the file", path));
      }
      std::ranges::sort(whole.files);
      if (!whole.files.empty()) return whole;
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the Hub is asked instead.
    }
  }
  return std::nullopt;
}

bool HubCache::knows_absent(const std::string& commit, const std::string& file) const {
  return is_cached(folder_ / ".no_exist" / commit / file);
}

io::Descriptor HubCache::lock(const std::string& etag,
                              const std::function<void()>& while_waiting) const {
  const Path file = folder_.parent_path() / ".locks" / folder_.filename() / (etag + ".lock");
  make_folder_for(file);
  while (true) {
    if (std::optional<io::Descriptor> held = io::try_lock_file(file)) return std::move(*held);
    while_waiting();
    sleep_unless_stopped(std::chrono::milliseconds(100));
  }
}

void HubCache::link(const std::string& commit, const std::string& file,
                    const std::string& etag) const {
  const Path entry = snapshot(commit) / file;
  make_folder_for(entry);
  // Without symbolic links, a snapshot holds the files themselves.
  if (!io::try_symlink(blob(etag).lexically_relative(entry.parent_path()), entry)) {
    io::move_file(blob(etag), entry, true);
  }
}

void HubCache::remember(const std::string& commit) const {
  const Path ref = folder_ / "refs" / revision_;
  if (revision_ != commit && word_in(ref) != commit) write_small_file(ref, commit);
}

void HubCache::remember_listing(const Commit& whole) const {
  if (listing(whole.hash)) return;
  nlohmann::json record;
  for (const std::string& file : whole.files) record["files"][file] = nullptr;
  try {
    write_small_file(folder_ / kOwnListings / (whole.hash + ".json"), record.dump());
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): see the contract.
  }
}

}  // namespace loadstone::remote
