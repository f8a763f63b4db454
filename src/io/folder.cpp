#include "io/folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <random>

#include "core/messages.h"

namespace loadstone::io {
namespace {

namespace fs = std::filesystem;

fs::path or_here(const fs::path& folder) { return folder.empty() ? "." : folder; }

Descriptor open_folder(const fs::path& folder) {
  return Descriptor::open(or_here(folder), O_RDONLY | O_DIRECTORY);
}

}  // namespace

FolderListing list_folder(const fs::path& folder) {
  const fs::path path = or_here(folder);
  const auto close = [](DIR* each) { closedir(each); };
  const std::unique_ptr<DIR, decltype(close)> entries(opendir(path.c_str()));
  const auto next = [&] {
    errno = 0;
    return readdir(entries.get());
  };
  FolderListing listing;
  while (const dirent* entry = entries ? next() : nullptr) {
    const std::string_view name = entry->d_name;
    if (name == "." || name == "..") continue;
    const bool is_file = entry->d_type == DT_REG || !is_folder(path / name);
    (is_file ? listing.files : listing.folders).emplace_back(name);
  }
  if (errno != 0) fail_system(path.native(), "list the folder", errno);
  std::ranges::sort(listing.files);
  std::ranges::sort(listing.folders);
  return listing;
}

bool is_folder(const fs::path& path) noexcept {
  struct stat status{};
  return stat(path.empty() ? "." : path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

bool is_same_folder(const fs::path& a, const fs::path& b) {
  std::error_code missing;
  return fs::equivalent(or_here(a), or_here(b), missing);
}

bool entry_exists(const fs::path& path) noexcept {
  struct stat status{};
  return lstat(path.c_str(), &status) == 0;
}

fs::path absolute_path(const fs::path& path) {
  std::error_code error;
  fs::path absolute = fs::absolute(or_here(path), error);
  if (error) fail_system(path.native(), "find the working directory", error.value());
  return absolute;
}

std::optional<std::pair<std::uint64_t, std::uint64_t>> file_id(const fs::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return std::pair<std::uint64_t, std::uint64_t>(status.st_dev, status.st_ino);
}

void make_folders(const fs::path& folder, std::vector<fs::path>& made) {
  if (is_folder(folder)) return;
  make_folders(folder.parent_path(), made);
  made.push_back(folder);  // First, since it can throw.
  if (mkdir(folder.c_str(), 0777) == 0) return;
  const int code = errno;
  made.pop_back();
  if (!is_folder(folder)) {
    fail_system(folder.native(), "make the folder", code == EEXIST ? ENOTDIR : code);
  }
}

void require_folder_or_nothing(const fs::path& path) {
  if (entry_exists(path) && !is_folder(path))
    fail_system(path.native(), "make the folder", ENOTDIR);
}

void sync_folder(const fs::path& folder) {
  const Descriptor opened = open_folder(folder);
  if (opened && fsync(opened.get()) == 0) return;
  // A folder may be writable and not readable, and some file systems cannot sync one.
  if (errno == EACCES || errno == EINVAL || errno == ENOTSUP) return;
  fail_system(or_here(folder).native(), "sync the folder", errno);
}

void move_file(const fs::path& from, const fs::path& to, bool overwrite) {
  if (!overwrite && try_link(from, to)) {
    unlink(from.c_str());  // The move has happened, even if the old name stays.
    return;
  }
  if (!overwrite && entry_exists(to)) fail_system(to.native(), "create", EEXIST);
  if (std::rename(from.c_str(), to.c_str()) != 0) fail_system(to.native(), "replace", errno);
}

bool try_link(const fs::path& from, const fs::path& to) {
  if (link(from.c_str(), to.c_str()) == 0) return true;
  if (errno == EPERM || errno == ENOTSUP || errno == ENOSYS) return false;
  fail_system(to.native(), "create", errno);
}

bool try_symlink(const fs::path& target, const fs::path& link) {
  const fs::path made = link.parent_path() / ("." + unique_suffix());
  if (symlink(target.c_str(), made.c_str()) != 0) {
    if (errno == EPERM || errno == ENOTSUP || errno == ENOSYS) return false;
    fail_system(link.native(), "create", errno);
  }
  move_file(made, link, true);
  return true;
}

void remove_file(const fs::path& path) {
  if (unlink(path.c_str()) != 0 && errno != ENOENT) fail_system(path.native(), "remove", errno);
}

void discard_tree(const fs::path& path) noexcept {
  // std::filesystem would throw where memory has run out.
  constexpr int kOpenFolders = 8;
  const auto discard = [](const char* entry, const struct stat*, int, FTW*) {
    std::remove(entry);
    return 0;
  };
  nftw(path.c_str(), discard, kOpenFolders, FTW_DEPTH | FTW_PHYS);
}

void discard_if_empty(const fs::path& folder) noexcept { rmdir(folder.c_str()); }

std::optional<Descriptor> try_lock_file(const fs::path& file) {
  Descriptor opened = Descriptor::open(file, O_RDWR | O_CREAT);
  if (opened && flock(opened.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
    return std::nullopt;
  return opened;
}

std::string unique_suffix() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

}  // namespace loadstone::io
