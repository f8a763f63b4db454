// Open files and locks, on Windows.

#include <algorithm>
#include <array>
#include <cerrno>
#include <functional>
#include <new>
#include <vector>

#include "io/system/windows/win32.h"

namespace loadstone::io::system {
namespace {

/// A length has 32 bits, and network drives refuse transfers far below that.
constexpr std::size_t kLongestTransfer = std::size_t{32} << 20U;

/// Calls `start(overlapped)`, and waits for the transfer that it starts.
template <class Start>
std::int64_t transfer(HANDLE file, std::uint64_t offset, Start start) {
  // Threads share a handle, so each transfer needs an event of its own to wait on.
  const OwnedHandle event(CreateEventW(nullptr, TRUE, FALSE, nullptr));
  OVERLAPPED place{};
  place.Offset = static_cast<DWORD>(offset);
  place.OffsetHigh = static_cast<DWORD>(offset >> 32U);
  place.hEvent = event.get();
  DWORD moved = 0;
  const bool is_done = event && (start(&place) || GetLastError() == ERROR_IO_PENDING) &&
                       GetOverlappedResult(file, &place, &moved, TRUE);
  return succeeded(is_done || GetLastError() == ERROR_HANDLE_EOF) ? std::int64_t{moved} : -1;
}

DWORD length_of(std::span<const std::byte> bytes) {
  return static_cast<DWORD>(std::min(bytes.size(), kLongestTransfer));
}

/// A placeholder of OneDrive is a reparse point too, and no link.
bool is_link(HANDLE file) {
  FILE_ATTRIBUTE_TAG_INFO info{};
  return GetFileInformationByHandleEx(file, FileAttributeTagInfo, &info, sizeof info) &&
         (info.FileAttributes & FILE_ATTRIBUTE_REPARSE_POINT) != 0 &&
         IsReparseTagNameSurrogate(info.ReparseTag);
}

std::uint64_t joined(DWORD high, DWORD low) { return std::uint64_t{high} << 32U | low; }

/// On ReFS only the id of 128 bits is unique. Some network and virtual drives give every file 0,
/// and then its path must do.
std::uint64_t inode_of(HANDLE file, const BY_HANDLE_FILE_INFORMATION& info) {
  const std::uint64_t index = joined(info.nFileIndexHigh, info.nFileIndexLow);
  if (index == 0) return std::hash<std::wstring>()(final_path_of(file));
  // The volume's number and the id, as FileIdInfo gives them. MinGW does not declare it.
  constexpr auto kFileIdInfo = static_cast<FILE_INFO_BY_HANDLE_CLASS>(18);
  std::array<std::uint64_t, 3> id{};
  if (!GetFileInformationByHandleEx(file, kFileIdInfo, id.data(), sizeof id)) return index;
  return id[1] ^ id[2] * 0x9E3779B97F4A7C15U;
}

}  // namespace

OwnedHandle open_shared(const std::wstring& path, DWORD access, DWORD disposition,
                        DWORD flags) noexcept {
  HANDLE file =
      CreateFileW(path.c_str(), access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                  nullptr, disposition, flags | FILE_FLAG_BACKUP_SEMANTICS, nullptr);
  if (file != INVALID_HANDLE_VALUE) return OwnedHandle(file);
  // Windows would say only that the name is invalid.
  constexpr std::size_t kLongestName = 255;
  if (path.size() - (path.rfind(L'\\') + 1) > kLongestName)
    SetLastError(ERROR_FILENAME_EXCED_RANGE);
  return nullptr;
}

Handle open(const Path& path, OpenFor purpose) {
  const auto open_as = [&](DWORD access, DWORD disposition, DWORD flags) {
    return handed_over(open_shared(to_long_path(path), access, disposition, flags));
  };
  // Without FILE_FLAG_OVERLAPPED, Windows lets one thread at a time read through a handle.
  switch (purpose) {
    case OpenFor::Reading:
      return open_as(GENERIC_READ, OPEN_EXISTING, FILE_FLAG_OVERLAPPED);
    case OpenFor::SequentialReading:
      return open_as(GENERIC_READ, OPEN_EXISTING, FILE_FLAG_OVERLAPPED | FILE_FLAG_SEQUENTIAL_SCAN);
    case OpenFor::DirectReading:
      return open_as(GENERIC_READ, OPEN_EXISTING, FILE_FLAG_OVERLAPPED | FILE_FLAG_NO_BUFFERING);
    case OpenFor::Writing:
      return open_as(GENERIC_WRITE, OPEN_EXISTING, 0);
    case OpenFor::WritingOrCreating:
      return open_as(GENERIC_WRITE, OPEN_ALWAYS, 0);
    default:
      return open_as(GENERIC_WRITE, CREATE_NEW, 0);
  }
}

bool close(Handle file) noexcept { return succeeded(CloseHandle(to_win32(file))); }

bool is_near_handle_limit(Handle /*file*/) { return false; }

std::int64_t read_at(Handle file, std::uint64_t offset, std::span<std::byte> out) {
  return transfer(to_win32(file), offset, [&](OVERLAPPED* place) {
    return ReadFile(to_win32(file), out.data(), length_of(out), nullptr, place);
  });
}

std::int64_t read_at(Handle file, std::uint64_t offset, std::span<std::byte> first,
                     std::span<std::byte> second) {
  std::int64_t done = 0;
  for (std::span<std::byte> rest : {first, second}) {
    while (!rest.empty()) {
      const std::int64_t got = read_at(file, offset + done, rest);
      if (got < 0) return -1;
      done += got;
      if (got < length_of(rest)) return done;
      rest = rest.subspan(got);
    }
  }
  return done;
}

std::int64_t write_at(Handle file, std::uint64_t offset, std::span<const std::byte> bytes) {
  return transfer(to_win32(file), offset, [&](OVERLAPPED* place) {
    return WriteFile(to_win32(file), bytes.data(), length_of(bytes), nullptr, place);
  });
}

bool reserve(Handle file, std::uint64_t size) {
  FILE_ALLOCATION_INFO room{};
  room.AllocationSize.QuadPart = static_cast<LONGLONG>(size);
  return succeeded(
             SetFileInformationByHandle(to_win32(file), FileAllocationInfo, &room, sizeof room)) ||
         (errno != ENOSPC && errno != EFBIG);
}

bool sync(Handle file) { return succeeded(FlushFileBuffers(to_win32(file))); }

// The access list is kept. Only an administrator could keep the owner.
void inherit_permissions(Handle file, const Path& old) {
  const std::optional<Status> status = status_of(old, Links::Keep);
  if (!status || status->kind != Kind::File) return;
  const std::wstring from = to_long_path(old);
  DWORD size = 0;
  GetFileSecurityW(from.c_str(), DACL_SECURITY_INFORMATION, nullptr, 0, &size);
  std::vector<std::byte> security(size);
  if (GetFileSecurityW(from.c_str(), DACL_SECURITY_INFORMATION, security.data(), size, &size)) {
    SetFileSecurityW(final_path_of(to_win32(file)).c_str(), DACL_SECURITY_INFORMATION,
                     security.data());
  }
}

std::optional<Status> status_of(Handle file) noexcept try {
  if (GetFileType(to_win32(file)) != FILE_TYPE_DISK) return Status{};
  BY_HANDLE_FILE_INFORMATION info{};
  if (!succeeded(GetFileInformationByHandle(to_win32(file), &info))) return std::nullopt;
  // Windows counts ticks of 100 ns from the year 1601.
  constexpr std::uint64_t kTicksUntil1970 = 116'444'736'000'000'000;
  const std::uint64_t ticks =
      joined(info.ftLastWriteTime.dwHighDateTime, info.ftLastWriteTime.dwLowDateTime);
  return Status{(info.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0 ? Kind::Folder : Kind::File,
                info.dwVolumeSerialNumber, inode_of(to_win32(file), info),
                joined(info.nFileSizeHigh, info.nFileSizeLow),
                static_cast<std::int64_t>((ticks - kTicksUntil1970) * 100)};
} catch (const std::bad_alloc&) {
  errno = ENOMEM;
  return std::nullopt;
}

std::optional<Status> status_of(const Path& path, Links links) noexcept try {
  const OwnedHandle file = open_shared(to_long_path(path), 0, OPEN_EXISTING,
                                       links == Links::Keep ? FILE_FLAG_OPEN_REPARSE_POINT : 0);
  if (!succeeded(file != nullptr)) return std::nullopt;
  std::optional<Status> status = status_of(reinterpret_cast<Handle>(file.get()));
  if (status && links == Links::Keep && is_link(file.get())) status->kind = Kind::Link;
  return status;
} catch (const std::bad_alloc&) {
  errno = ENOMEM;
  return std::nullopt;
}

Handle try_lock_file(const Path& file) {
  OwnedHandle opened = open_shared(to_long_path(file), GENERIC_READ | GENERIC_WRITE, OPEN_ALWAYS);
  if (!opened || LockFile(opened.get(), 0, 0, 1, 0)) return handed_over(std::move(opened));
  errno = GetLastError() == ERROR_LOCK_VIOLATION ? EWOULDBLOCK : ENOLCK;
  return kNoHandle;
}

// Windows cannot lock a folder. So the lock is to have made a kernel object that is named after the
// folder. It ends with its last handle, and another user's cannot be opened.
Handle try_lock_folder(const Path& folder) {
  const std::optional<Status> status = status_of(folder);
  if (!status) return kNoHandle;
  const std::wstring name = LR"(Global\loadstone-folder-)" + std::to_wstring(status->device) +
                            L'-' + std::to_wstring(status->inode);
  SetLastError(ERROR_SUCCESS);
  OwnedHandle lock(CreateEventW(nullptr, FALSE, FALSE, name.c_str()));
  const DWORD outcome = GetLastError();
  if (lock && outcome != ERROR_ALREADY_EXISTS) return handed_over(std::move(lock));
  errno = lock || outcome == ERROR_ACCESS_DENIED ? EWOULDBLOCK : ENOLCK;
  return kNoHandle;
}

}  // namespace loadstone::io::system
