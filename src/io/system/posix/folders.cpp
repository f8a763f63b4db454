// Paths, folders and their entries, on any Unix system.

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <re2/re2.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <memory>

#include "io/system/posix/posix.h"

namespace loadstone::io::system {
namespace {

using PathQuery = std::filesystem::path (*)(const std::filesystem::path&, std::error_code&);

std::optional<Path> ask_about(const Path& path, PathQuery query) {
  std::error_code error;
  const std::filesystem::path answer = query(path.text(), error);
  errno = error.value();
  return error ? std::nullopt : std::optional<Path>(answer.native());
}

}  // namespace

void turn_slashes(std::string& /*path*/) noexcept {}

std::size_t root_length(std::string_view path) noexcept {
  return std::min(path.find_first_not_of('/'), path.size());
}

bool is_plain_name(std::string_view name) noexcept {
  return name.find('\0') == std::string_view::npos;
}

std::optional<Path> absolute(const Path& path) {
  return ask_about(path, std::filesystem::absolute);
}

std::optional<Path> resolved(const Path& path) {
  return ask_about(path, std::filesystem::canonical);
}

std::optional<Path> read_link(const Path& link) {
  return ask_about(link, std::filesystem::read_symlink);
}

bool may_read(const Path& path) { return faccessat(AT_FDCWD, path.c_str(), R_OK, AT_EACCESS) == 0; }

bool may_remove(const Path& path) {
  struct stat file{};
  struct stat folder{};
  const uid_t user = geteuid();
  return user == 0 || lstat(path.c_str(), &file) != 0 || file.st_uid == user ||
         stat((path.parent_path() / ".").c_str(), &folder) != 0 ||
         (folder.st_mode & S_ISVTX) == 0 || folder.st_uid == user;
}

bool names_open_descriptor(const Path& path) {
  constexpr int kMostLinks = 40;
  static const RE2 descriptors(R"(/dev/fd|/proc/\d+(/task/\d+)?/fd)");
  Path next = path;
  for (int links = 0; links < kMostLinks; ++links) {
    const std::optional<Path> folder = resolved(next.parent_path() / ".");
    if (folder && RE2::FullMatch(folder->text(), descriptors)) return true;
    const std::optional<Path> target = read_link(next);
    if (!folder || !target) break;
    next = *folder / *target;
  }
  return false;
}

// Some file systems in user space report no size at all. Root may use the reserved blocks too.
std::optional<std::uint64_t> free_bytes(const Path& folder) {
  struct statvfs status{};
  if (statvfs(folder.c_str(), &status) != 0 || status.f_blocks == 0) return std::nullopt;
  return std::uint64_t{geteuid() == 0 ? status.f_bfree : status.f_bavail} * status.f_frsize;
}

bool set_writable(const Path& file, bool is_writable) {
  struct stat status{};
  return stat(file.c_str(), &status) == 0 && ((status.st_mode & S_IWUSR) != 0) != is_writable &&
         chmod(file.c_str(), (status.st_mode ^ S_IWUSR) & 07777U) == 0;
}

bool touch(const Path& file) { return utimensat(AT_FDCWD, file.c_str(), nullptr, 0) == 0; }

bool list_folder(const Path& folder,
                 const std::function<void(std::string_view name, bool is_file)>& visit) {
  const auto close_listing = [](DIR* each) { closedir(each); };
  const std::unique_ptr<DIR, decltype(close_listing)> entries(opendir(folder.c_str()));
  const auto next = [&] {
    errno = 0;
    return readdir(entries.get());
  };
  while (const dirent* entry = entries ? next() : nullptr) {
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") visit(name, entry->d_type == DT_REG);
  }
  return errno == 0;
}

bool make_folder(const Path& folder) { return mkdir(folder.c_str(), 0777) == 0; }

bool remove_folder(const Path& folder) noexcept { return rmdir(folder.c_str()) == 0; }

bool remove_file(const Path& file) noexcept { return unlink(file.c_str()) == 0; }

// std::filesystem would throw where memory has run out.
void remove_tree(const Path& path) noexcept {
  constexpr int kOpenFolders = 8;
  const auto discard = [](const char* entry, const struct stat*, int, FTW*) {
    std::remove(entry);
    return 0;
  };
  nftw(path.c_str(), discard, kOpenFolders, FTW_DEPTH | FTW_PHYS);
}

bool rename(const Path& from, const Path& to) { return std::rename(from.c_str(), to.c_str()) == 0; }

bool make_hard_link(const Path& file, const Path& link) {
  return ::link(file.c_str(), link.c_str()) == 0;
}

bool make_symbolic_link(const Path& target, const Path& link) {
  return symlink(target.c_str(), link.c_str()) == 0;
}

bool sync_folder(const Path& folder) {
  const Handle opened = open_with_flags(folder, O_RDONLY | O_DIRECTORY);
  if (opened == kNoHandle) return false;
  const bool is_synced = sync(opened);
  abandon(opened);
  return is_synced;
}

}  // namespace loadstone::io::system
