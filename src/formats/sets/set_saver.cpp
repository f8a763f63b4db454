#include "formats/sets/set_saver.h"

#include <algorithm>
#include <cerrno>
#include <ranges>
#include <set>

#include "core/messages.h"
#include "formats/sets/names.h"
#include "formats/sets/replaced_files.h"
#include "io/file_sink.h"
#include "io/folder.h"
#include "io/folder_lock.h"

namespace loadstone::formats {
namespace {

// Within the staging folder, where no file of the set can have these names.
constexpr const char* kStagedIndex = ".staged-index";
constexpr const char* kFinalIndex = ".final-index";

[[noreturn]] void fail_exists(const Path& path) {
  throw Error(ErrorCode::FileExists, path.text() + ": it exists, and the save would replace it",
              EEXIST);
}

}  // namespace

SetSaver::SetSaver(Plan plan)
    : plan_(std::move(plan)),
      folder_(io::absolute_path(plan_.destination.folder)),
      is_staged_(is_sharded() || plan_.destination.is_model_folder ||
                 !plan_.side_files.names.empty() ||
                 std::ranges::any_of(
                     replaced_files(folder_, plan_.destination.set),
                     [&](const std::string& name) { return name != plan_.destination.set; })) {
  if (!plan_.destination.is_model_folder && !io::is_folder(folder_)) {
    io::fail_system(final_path(plan_.destination.set).text(), "create",
                    io::entry_exists(plan_.destination.folder) ? ENOTDIR : ENOENT);
  }
  for (const Path& name : plan_.side_files.names)
    checked_relative_path(plan_.destination.folder.text(), "the file", name.text());
  check_destination();
}

SetSaver::~SetSaver() {
  if (!staging_.empty() && !staging_is_live_) io::discard_tree(staging_);
  for (const Path& folder : std::views::reverse(made_folders_)) io::discard_if_empty(folder);
}

Path SetSaver::final_path(const Path& name) const { return plan_.destination.folder / name; }

std::vector<std::string> SetSaver::replaced_weights() const {
  if (plan_.index.shards.empty()) return {};
  return replaced_files(folder_, plan_.destination.set);
}

std::vector<Path> SetSaver::files() const {
  std::vector<Path> paths;
  paths.reserve(plan_.index.shards.size() + 1 + plan_.side_files.names.size());
  for (const std::string& shard : plan_.index.shards) paths.push_back(final_path(shard));
  if (keeps_index()) paths.push_back(final_path(index_name(plan_.destination.set)));
  for (const Path& name : plan_.side_files.names) paths.push_back(final_path(name));
  return paths;
}

std::vector<Path> SetSaver::deleted_files() const {
  if (!io::is_folder(folder_)) return {};
  std::set<Path> deleted;
  for (const std::string& name : old_files(abandoned_staging())) deleted.insert(final_path(name));
  for (const Path& path : files()) deleted.erase(path);
  return {deleted.begin(), deleted.end()};
}

std::vector<std::string> SetSaver::old_files(const std::vector<Path>& abandoned) const {
  std::vector<std::string> names = replaced_weights();
  // A save that was cut short after its switch has left shards that no index names.
  if (std::ranges::any_of(abandoned,
                          [](auto& each) { return io::is_folder(each / kStagedLinks); })) {
    const auto orphans = numbered_shards(io::local_place(folder_), plan_.destination.set);
    names.insert(names.begin(), orphans.begin(), orphans.end());
  }
  return names;
}

void SetSaver::check_destination() const {
  std::vector<Path> touched = files();
  if (is_staged_ || !plan_.overwrite) {
    for (const std::string& name : replaced_weights()) touched.push_back(final_path(name));
  }
  for (const Path& name : plan_.side_files.names) {
    for (Path inner = name.parent_path(); !inner.empty(); inner = inner.parent_path()) {
      io::require_folder_or_nothing(final_path(inner));
    }
  }
  for (const Path& path : touched) io::require_replaceable(path);
  if (plan_.overwrite) return;
  const auto found = std::ranges::find_if(touched, io::entry_exists);
  if (found != touched.end()) fail_exists(*found);
}

void SetSaver::make_staging() {
  if (!staging_.empty()) return;
  io::make_folders(folder_, made_folders_);
  // Under the folder's lock, so that nobody finds the staging folder before it has its own.
  const io::Descriptor lock = io::lock_folder(folder_);
  staging_ = folder_ / (staging_prefix(plan_.destination.set) + io::unique_suffix());
  std::vector<Path> made;
  io::make_folders(staging_, made);
  staging_lock_ = io::lock_folder(staging_, {});
}

std::shared_ptr<io::FileSink> SetSaver::open_staged(const Path& name, const Path& final_name) {
  make_staging();
  std::vector<Path> made;
  io::make_folders((staging_ / name).parent_path(), made);
  return std::make_shared<io::FileSink>(
      staging_ / name,
      io::FileSink::Options{.sync = plan_.sync, .stands_for = final_path(final_name)});
}

std::shared_ptr<io::FileSink> SetSaver::open_shard(std::size_t shard) {
  const std::string& name = plan_.index.shards[shard];
  if (is_staged_) return open_staged(name, name);
  const auto publish_alone = [this, name](const Path& finished) {
    // The lock only spares two rivals from both giving way, so it is not waited for for long.
    const io::Descriptor lock =
        plan_.overwrite ? io::Descriptor() : io::lock_folder(folder_, std::chrono::seconds(1));
    publish(finished, name);
  };
  return std::make_shared<io::FileSink>(
      folder_ / name, io::FileSink::Options{plan_.sync, final_path(name), publish_alone});
}

void SetSaver::stage_index(const std::string& name, std::string_view folder_prefix) {
  const std::string json = shard_index_json(plan_.index, plan_.total_size, folder_prefix);
  const auto sink = open_staged(name, index_name(plan_.destination.set));
  sink->write(0, std::as_bytes(std::span(json)));
  sink->commit();
}

void SetSaver::stage() {
  for (const Path& name : plan_.side_files.names) {
    copy_side_file(plan_.side_files, name, open_staged(name, name));
  }
  if (is_sharded()) {
    stage_index(kStagedIndex, staging_.filename() + "/");
  }
  if (keeps_index()) stage_index(kFinalIndex, "");
}

void SetSaver::commit() {
  if (!is_staged_) return;
  const std::string& set = plan_.destination.set;
  const io::FolderLock lock(folder_ / ".loadstone-publishing");
  const std::vector<Path> abandoned = abandoned_staging();
  const std::vector<std::string> replaced = old_files(abandoned);
  check_destination();
  if (is_sharded()) {
    publish_shards(replaced);
  } else if (!plan_.index.shards.empty()) {
    publish(staging_ / set, set);
    sync(folder_);
    remove_replaced(replaced);
  }
  publish_side_files();
  for (const Path& folder : abandoned) io::discard_tree(folder);
  io::discard_tree(std::exchange(staging_, {}));
  sync(folder_);
  for (const Path& made : std::exchange(made_folders_, {})) sync(made.parent_path());
}

// A single file and a set of shards appear under different names. So without `overwrite`, each save
// takes its own name, which only one can, and then gives way if the other kind is there too.
void SetSaver::publish(const Path& finished, const std::string& name) const {
  io::move_file(finished, folder_ / name, plan_.overwrite);
  if (plan_.overwrite) return;
  try {
    for (const std::string& other : replaced_files(folder_, plan_.destination.set)) {
      if (other != name) fail_exists(final_path(other));
    }
  } catch (...) {
    io::discard_tree(folder_ / name);
    throw;
  }
}

void SetSaver::publish_shards(const std::vector<std::string>& replaced) {
  const Path index = folder_ / index_name(plan_.destination.set);
  std::vector<Path> made;
  io::make_folders(staging_ / kStagedLinks, made);
  std::vector<Path> movable;
  for (const std::string& shard : plan_.index.shards) {
    const Path link = staging_ / kStagedLinks / shard;
    movable.push_back(io::try_link(staging_ / shard, link) ? link : staging_ / shard);
  }
  sync(staging_);
  sync(folder_);
  publish(staging_ / kStagedIndex, index.filename());
  staging_is_live_ = true;
  try {
    sync(folder_);
    for (const Path& shard : movable) io::move_file(shard, folder_ / shard.filename(), true);
    sync(folder_);
    if (keeps_index()) {
      io::move_file(staging_ / kFinalIndex, index, true);
      sync(folder_);
    }
    remove_replaced(replaced);
    // Until the old shards are gone, only the index tells which set counts.
    if (!keeps_index()) {
      sync(folder_);
      io::remove_file(index);
      sync(folder_);
    }
  } catch (const Error& error) {
    throw Error(error.code(),
                fmt::format("{}; the new shards are whole, but keep {} until the next save",
                            error.what(), final_path(staging_.filename()).text()),
                error.system_code());
  }
  staging_is_live_ = false;
}

void SetSaver::remove_replaced(const std::vector<std::string>& replaced) const {
  std::set<std::string> kept(plan_.index.shards.begin(), plan_.index.shards.end());
  if (is_sharded()) kept.insert(index_name(plan_.destination.set));
  std::vector<std::string> old = replaced;
  std::erase_if(old, [&](const std::string& name) { return kept.contains(name); });
  spare_same_entries(folder_, {kept.begin(), kept.end()}, old);
  for (const std::string& name : old) io::remove_file(folder_ / name);
}

void SetSaver::publish_side_files() {
  for (const Path& name : plan_.side_files.names) {
    io::make_folders((folder_ / name).parent_path(), made_folders_);
    io::move_file(staging_ / name, folder_ / name, true);
    if (name.has_parent_path()) sync(folder_ / name.parent_path());
  }
}

std::vector<Path> SetSaver::abandoned_staging() const {
  std::vector<Path> abandoned;
  for (const std::string& name : io::list_folder(folder_).folders) {
    if (name.starts_with(staging_prefix(plan_.destination.set)) && name != staging_.filename() &&
        io::is_abandoned(folder_ / name)) {
      abandoned.push_back(folder_ / name);
    }
  }
  return abandoned;
}

void SetSaver::sync(const Path& folder) const {
  if (plan_.sync) io::sync_folder(folder);
}

}  // namespace loadstone::formats
