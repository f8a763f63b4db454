#include "io/folder.h"

#include <algorithm>
#include <atomic>
#include <cerrno>

#include "core/messages.h"

namespace loadstone::io {
namespace {

Path or_here(const Path& folder) { return folder.empty() ? "." : folder; }

bool lacks_links() { return errno == EPERM || errno == ENOTSUP || errno == ENOSYS; }

}  // namespace

FolderListing list_folder(const Path& folder) {
  const Path path = or_here(folder);
  FolderListing listing;
  const auto add = [&](std::string_view name, bool is_file) {
    (is_file || !is_folder(path / name) ? listing.files : listing.folders).emplace_back(name);
  };
  if (!system::list_folder(path, add)) fail_system(path.text(), "list the folder", errno);
  std::ranges::sort(listing.files);
  std::ranges::sort(listing.folders);
  return listing;
}

std::optional<system::Kind> kind_of(const Path& path, system::Links links) noexcept {
  const std::optional<system::Status> status = system::status_of(path, links);
  return status ? std::optional(status->kind) : std::nullopt;
}

bool is_folder(const Path& path) { return kind_of(or_here(path)) == system::Kind::Folder; }

bool is_same_folder(const Path& a, const Path& b) {
  const auto id = file_id(or_here(a));
  return id && id == file_id(or_here(b));
}

bool entry_exists(const Path& path) noexcept {
  return kind_of(path, system::Links::Keep).has_value();
}

Path absolute_path(const Path& path) {
  std::optional<Path> absolute = system::absolute(or_here(path));
  if (!absolute) fail_system(path.text(), "find the working directory", errno);
  return std::move(*absolute);
}

FileId file_id(const Path& path, system::Links links) {
  const std::optional<system::Status> status = system::status_of(path, links);
  return status ? std::optional(std::pair(status->device, status->inode)) : std::nullopt;
}

bool is_older_than(const system::Status& status, std::chrono::seconds age) {
  return std::chrono::nanoseconds(status.modified_ns) <=
         std::chrono::system_clock::now().time_since_epoch() - age;
}

void make_folders(const Path& folder, std::vector<Path>& made) {
  if (is_folder(folder)) return;
  if (folder.parent_path() != folder) make_folders(folder.parent_path(), made);
  made.push_back(folder);  // First, since it can throw.
  if (system::make_folder(folder)) return;
  const int code = errno;
  made.pop_back();
  if (!is_folder(folder)) {
    fail_system(folder.text(), "make the folder", code == EEXIST ? ENOTDIR : code);
  }
}

void require_folder_or_nothing(const Path& path) {
  if (entry_exists(path) && !is_folder(path)) fail_system(path.text(), "make the folder", ENOTDIR);
}

void sync_folder(const Path& folder) {
  const Path path = or_here(folder);
  if (system::sync_folder(path)) return;
  // A folder may be writable and not readable, and some file systems cannot sync one.
  if (errno == EACCES || errno == EINVAL || errno == ENOTSUP) return;
  fail_system(path.text(), "sync the folder", errno);
}

void move_file(const Path& from, const Path& to, bool overwrite) {
  if (!overwrite && try_link(from, to)) {
    system::remove_file(from);  // The move has happened, even if the old name stays.
    return;
  }
  if (!overwrite && entry_exists(to)) fail_system(to.text(), "create", EEXIST);
  if (!system::rename(from, to)) fail_system(to.text(), "replace", errno);
}

bool try_link(const Path& from, const Path& to) {
  if (system::make_hard_link(from, to)) return true;
  if (lacks_links()) return false;
  fail_system(to.text(), "create", errno);
}

bool try_symlink(const Path& target, const Path& link) {
  const Path made = link.parent_path() / ("." + unique_suffix());
  if (!system::make_symbolic_link(target, made)) {
    if (lacks_links()) return false;
    fail_system(link.text(), "create", errno);
  }
  move_file(made, link, true);
  return true;
}

void remove_file(const Path& path) {
  if (!system::remove_file(path) && errno != ENOENT) fail_system(path.text(), "remove", errno);
}

std::optional<Descriptor> try_lock_file(const Path& file) {
  Descriptor lock(system::try_lock_file(file));
  if (!lock && errno == EWOULDBLOCK) return std::nullopt;
  return lock;
}

// libc++'s random_device opens a file, which may fail. Within a process the count differs, and
// between processes and hosts the rest does.
std::string unique_suffix() {
  static std::atomic<std::uint64_t> count = 0;
  const std::string facts =
      fmt::format("{} {} {} {} {}", ++count, system::process_id(), static_cast<void*>(&count),
                  std::chrono::system_clock::now().time_since_epoch().count(),
                  std::chrono::steady_clock::now().time_since_epoch().count());
  return fmt::format("{:016x}", std::hash<std::string>()(facts));
}

}  // namespace loadstone::io
