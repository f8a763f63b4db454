// Folders and their entries, on Windows.

#include <array>
#include <cerrno>
#include <cstddef>
#include <cstring>
#include <new>
#include <vector>

#include "io/system/windows/win32.h"

namespace loadstone::io::system {
namespace {

/// The calls that clean up may not throw, and a path's conversion needs memory.
template <class Call>
bool with_long_path(const Path& path, Call call) noexcept {
  try {
    return succeeded(call(to_long_path(path)));
  } catch (const std::bad_alloc&) {
    errno = ENOMEM;
    return false;
  }
}

bool is_in_use() {
  const DWORD error = GetLastError();
  return error == ERROR_ACCESS_DENIED || error == ERROR_SHARING_VIOLATION ||
         error == ERROR_USER_MAPPED_FILE || error == ERROR_DIR_NOT_EMPTY;
}

/// Virus scanners and the search index hold a new file for a moment.
template <class Call>
bool patiently(Call call) {
  for (DWORD milliseconds = 1; milliseconds <= 512; milliseconds *= 2) {
    if (call()) return true;
    if (!is_in_use()) return false;
    Sleep(milliseconds);
  }
  return call();
}

bool set_read_only(const std::wstring& path, bool is_read_only) {
  const DWORD attributes = GetFileAttributesW(path.c_str());
  return attributes != INVALID_FILE_ATTRIBUTES &&
         ((attributes & FILE_ATTRIBUTE_READONLY) != 0) != is_read_only &&
         SetFileAttributesW(path.c_str(), attributes ^ FILE_ATTRIBUTE_READONLY);
}

bool names_folder(const std::wstring& path) {
  const DWORD attributes = GetFileAttributesW(path.c_str());
  return attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_DIRECTORY) != 0;
}

/// DeleteFile refuses a file that is read-only or mapped. The latter goes when its last user ends.
bool delete_file(const std::wstring& path) {
  if (DeleteFileW(path.c_str())) return true;
  if (!is_in_use() || names_folder(path)) return false;
  set_read_only(path, false);
  return patiently([&] {
    return open_shared(path, DELETE, OPEN_EXISTING,
                       FILE_FLAG_DELETE_ON_CLOSE | FILE_FLAG_OPEN_REPARSE_POINT) != nullptr;
  });
}

/// On NTFS this replaces even a file that is open, in one step, as Unix does.
bool rename_as_posix(const std::wstring& from, const std::wstring& to) {
  constexpr auto kFileRenameInfoEx = static_cast<FILE_INFO_BY_HANDLE_CLASS>(22);
  constexpr DWORD kReplaceWithPosixSemantics = 3;
  std::vector<std::byte> bytes(sizeof(FILE_RENAME_INFO) + to.size() * sizeof(wchar_t));
  // The flags share their place with `ReplaceIfExists`, and not every SDK names them.
  std::memcpy(bytes.data(), &kReplaceWithPosixSemantics, sizeof(DWORD));
  const auto length = static_cast<DWORD>(to.size() * sizeof(wchar_t));
  std::memcpy(&bytes[offsetof(FILE_RENAME_INFO, FileNameLength)], &length, sizeof length);
  std::memcpy(&bytes[offsetof(FILE_RENAME_INFO, FileName)], to.data(), length);
  const OwnedHandle file = open_shared(from, DELETE, OPEN_EXISTING, FILE_FLAG_OPEN_REPARSE_POINT);
  return file && SetFileInformationByHandle(file.get(), kFileRenameInfoEx, bytes.data(),
                                            static_cast<DWORD>(bytes.size()));
}

/// A file that is mapped, read-only, or open outside NTFS cannot be replaced, but it can be
/// renamed. A crash between the two renames leaves the old file whole, under the name that it was
/// moved to.
bool replace_in_two_steps(const std::wstring& from, const std::wstring& to) {
  const std::wstring aside = to + L".replaced-" + std::to_wstring(GetCurrentProcessId()) + L'-' +
                             std::to_wstring(thread_times().wall.count());
  if (!MoveFileExW(to.c_str(), aside.c_str(), 0)) return false;
  if (MoveFileExW(from.c_str(), to.c_str(), MOVEFILE_WRITE_THROUGH)) {
    delete_file(aside);
    return true;
  }
  const DWORD cause = GetLastError();
  MoveFileExW(aside.c_str(), to.c_str(), 0);
  SetLastError(cause);
  return false;
}

bool replace(const std::wstring& from, const std::wstring& to) {
  if (rename_as_posix(from, to) ||
      MoveFileExW(from.c_str(), to.c_str(), MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH)) {
    return true;
  }
  if (!is_in_use()) return false;
  // The old file moves only if it is the obstacle, and not while the new one is held.
  const DWORD cause = GetLastError();
  const bool is_obstacle = GetFileAttributesW(to.c_str()) != INVALID_FILE_ATTRIBUTES &&
                           !names_folder(to) && open_shared(from, DELETE);
  SetLastError(cause);
  return is_obstacle && replace_in_two_steps(from, to);
}

}  // namespace

bool may_read(const Path& path) { return open_shared(to_long_path(path), GENERIC_READ) != nullptr; }

// This finds a program that holds the file and does not share it. The folder's access list may
// allow what the file's forbids, so other refusals say nothing.
bool may_remove(const Path& path) {
  const std::wstring wide = to_long_path(path);
  return patiently([&] {
    return open_shared(wide, DELETE, OPEN_EXISTING, FILE_FLAG_OPEN_REPARSE_POINT) ||
           GetLastError() != ERROR_SHARING_VIOLATION;
  });
}

bool names_open_descriptor(const Path& /*path*/) { return false; }

std::optional<std::uint64_t> free_bytes(const Path& folder) {
  ULARGE_INTEGER bytes{};
  if (!GetDiskFreeSpaceExW(to_long_path(folder / "").c_str(), &bytes, nullptr, nullptr))
    return std::nullopt;
  return bytes.QuadPart;
}

bool set_writable(const Path& file, bool is_writable) {
  return set_read_only(to_long_path(file), !is_writable);
}

bool touch(const Path& file) {
  const OwnedHandle opened = open_shared(to_long_path(file), FILE_WRITE_ATTRIBUTES);
  FILETIME now{};
  GetSystemTimeAsFileTime(&now);
  return succeeded(opened && SetFileTime(opened.get(), nullptr, nullptr, &now));
}

bool list_folder(const Path& folder,
                 const std::function<void(std::string_view name, bool is_file)>& visit) {
  std::wstring pattern = to_long_path(folder);
  pattern += pattern.ends_with(L'\\') ? L"*" : L"\\*";
  WIN32_FIND_DATAW entry{};
  HANDLE first =
      FindFirstFileExW(pattern.c_str(), FindExInfoBasic, &entry, FindExSearchNameMatch, nullptr, 0);
  // The root of an empty drive has not even `.` in it.
  if (first == INVALID_HANDLE_VALUE) return succeeded(GetLastError() == ERROR_FILE_NOT_FOUND);
  const auto end_search = [](HANDLE each) { FindClose(each); };
  const std::unique_ptr<void, decltype(end_search)> search(first);
  do {
    const std::string name = from_wide(entry.cFileName);
    if (name != "." && name != "..")
      visit(name, (entry.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) == 0);
  } while (FindNextFileW(search.get(), &entry));
  return succeeded(GetLastError() == ERROR_NO_MORE_FILES);
}

bool make_folder(const Path& folder) {
  return succeeded(CreateDirectoryW(to_long_path(folder).c_str(), nullptr));
}

bool remove_folder(const Path& folder) noexcept {
  return with_long_path(folder,
                        [](const std::wstring& path) { return RemoveDirectoryW(path.c_str()); });
}

bool remove_file(const Path& file) noexcept { return with_long_path(file, delete_file); }

void remove_tree(const Path& path) noexcept {
  with_long_path(path, [&](const std::wstring& wide) {
    if (!names_folder(wide)) return delete_file(wide);
    if (status_of(path, Links::Keep).value_or(Status{}).kind == Kind::Folder)
      list_folder(path, [&](std::string_view name, bool) { remove_tree(path / name); });
    // A removed file keeps its name for as long as another process has it open.
    return patiently([&] { return RemoveDirectoryW(wide.c_str()) != 0; });
  });
}

bool rename(const Path& from, const Path& to) {
  const std::wstring source = to_long_path(from);
  const std::wstring target = to_long_path(to);
  return succeeded(patiently([&] { return replace(source, target); }));
}

// Network drives that have no links refuse them with all sorts of errors.
bool make_hard_link(const Path& file, const Path& link) {
  if (succeeded(CreateHardLinkW(to_long_path(link).c_str(), to_long_path(file).c_str(), nullptr)))
    return true;
  if (errno == EACCES || errno == EINVAL || errno == EIO) errno = ENOTSUP;
  return false;
}

// Most users may not make them. The Hub's cache then holds the files themselves, which
// huggingface_hub reads too.
bool make_symbolic_link(const Path& /*target*/, const Path& /*link*/) {
  errno = EPERM;
  return false;
}

// NTFS can flush a folder. Other file systems cannot, and say so in many ways.
bool sync_folder(const Path& folder) {
  const OwnedHandle opened = open_shared(to_long_path(folder), FILE_APPEND_DATA);
  if (opened && FlushFileBuffers(opened.get())) return true;
  errno = ENOTSUP;
  return false;
}

bool is_on_local_file_system(const Path& folder) {
  const std::optional<Path> real = resolved(folder);
  return real && !real->text().starts_with("//");  // A mapped drive resolves to its share.
}

}  // namespace loadstone::io::system
