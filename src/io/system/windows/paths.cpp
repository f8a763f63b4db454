// Paths and error codes, between the library's forms and those of Windows.

#include <re2/re2.h>

#include <algorithm>
#include <cerrno>

#include "io/system/windows/win32.h"

namespace loadstone::io::system {
namespace {

constexpr std::wstring_view kLongPrefix = LR"(\\?\)";
constexpr std::wstring_view kLongSharePrefix = LR"(\\?\UNC\)";

int to_errno(DWORD error) {
  switch (error) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_DRIVE:
    case ERROR_INVALID_NAME:
    case ERROR_BAD_PATHNAME:
    case ERROR_BAD_NETPATH:
    case ERROR_BAD_NET_NAME:
    case ERROR_DELETE_PENDING:
      return ENOENT;
    case ERROR_DIRECTORY:
      return ENOTDIR;
    case ERROR_FILE_EXISTS:
    case ERROR_ALREADY_EXISTS:
      return EEXIST;
    case ERROR_ACCESS_DENIED:
    case ERROR_NETWORK_ACCESS_DENIED:
      return EACCES;
    case ERROR_PRIVILEGE_NOT_HELD:
      return EPERM;
    case ERROR_SHARING_VIOLATION:
    case ERROR_LOCK_VIOLATION:
    case ERROR_USER_MAPPED_FILE:
      return EBUSY;
    case ERROR_WRITE_PROTECT:
      return EROFS;
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL:
    case 1295:  // ERROR_DISK_QUOTA_EXCEEDED, which MinGW does not name.
      return ENOSPC;
    case ERROR_FILE_TOO_LARGE:
      return EFBIG;
    case ERROR_FILENAME_EXCED_RANGE:
      return ENAMETOOLONG;
    case ERROR_DIR_NOT_EMPTY:
      return ENOTEMPTY;
    case ERROR_NOT_SAME_DEVICE:
      return EXDEV;
    case ERROR_TOO_MANY_OPEN_FILES:
      return EMFILE;
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_OUTOFMEMORY:
    case ERROR_COMMITMENT_LIMIT:
      return ENOMEM;
    case ERROR_INVALID_FUNCTION:
    case ERROR_NOT_SUPPORTED:
    case ERROR_CALL_NOT_IMPLEMENTED:
      return ENOSYS;
    case ERROR_INVALID_PARAMETER:
      return EINVAL;
    default:
      return EIO;
  }
}

std::wstring full_path_of(const Path& path) {
  const std::wstring wide = to_wide(path.text());
  return filled_by(
      [&](wchar_t* out, DWORD room) { return GetFullPathNameW(wide.c_str(), room, out, nullptr); });
}

/// Nothing for the empty text of a call that failed.
std::optional<Path> from_long_path(std::wstring path) {
  if (!succeeded(!path.empty())) return std::nullopt;
  if (path.starts_with(kLongSharePrefix)) path.replace(0, kLongSharePrefix.size(), LR"(\\)");
  if (path.starts_with(kLongPrefix) && path.find(L':') == 5) path.erase(0, kLongPrefix.size());
  return from_wide(path);
}

}  // namespace

bool succeeded(bool result) noexcept {
  if (!result) errno = to_errno(GetLastError());
  return result;
}

Handle handed_over(OwnedHandle handle) noexcept {
  return succeeded(handle != nullptr) ? reinterpret_cast<Handle>(handle.release()) : kNoHandle;
}

// With the prefix Windows takes a path literally, so it is first made full in the usual way. That
// turns a device's name, such as NUL, into one that begins with \\.\ .
std::wstring to_long_path(const Path& path) {
  std::wstring full = full_path_of(path);
  if (full.empty() || full.starts_with(kLongPrefix) || full.starts_with(LR"(\\.\)")) return full;
  return full.starts_with(LR"(\\)") ? full.replace(0, 2, kLongSharePrefix)
                                    : full.insert(0, kLongPrefix);
}

std::wstring final_path_of(HANDLE file) {
  return filled_by(
      [&](wchar_t* out, DWORD room) { return GetFinalPathNameByHandleW(file, out, room, 0); });
}

void turn_slashes(std::string& path) noexcept { std::ranges::replace(path, '\\', '/'); }

std::size_t root_length(std::string_view path) noexcept {
  std::size_t end = 0;
  if (path.size() >= 2 && path[1] == ':') {
    end = 2;
  } else if (path.size() > 2 && path.starts_with("//") && path[2] != '/') {
    end = path.find('/', 2);
    if (end != std::string_view::npos) end = path.find('/', end + 1);
  }
  return std::min(path.find_first_not_of('/', end), path.size());
}

// Windows drops the dots and spaces at the end of a name, so `.. ` would leave the folder.
bool is_plain_name(std::string_view name) noexcept {
  static const RE2 special(R"((?is).*[\x00-\x1F<>:"\\|?*].*|.*[. ]|)"
                           R"((con|prn|aux|nul|com\d|lpt\d|conin\$|conout\$) *(\..*)?)",
                           RE2::Latin1);
  return name == "." || !RE2::FullMatch({name.data(), name.size()}, special);
}

std::optional<Path> absolute(const Path& path) { return from_long_path(full_path_of(path)); }

std::optional<Path> resolved(const Path& path) {
  const OwnedHandle file = open_shared(to_long_path(path), 0);
  return from_long_path(file ? final_path_of(file.get()) : std::wstring());
}

// This gives where a chain of links ends, and nothing for a broken one.
std::optional<Path> read_link(const Path& link) {
  const std::optional<Status> status = status_of(link, Links::Keep);
  return status && status->kind == Kind::Link ? resolved(link) : std::nullopt;
}

}  // namespace loadstone::io::system
