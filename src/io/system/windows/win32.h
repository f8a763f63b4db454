#pragma once

#include <windows.h>

#include <memory>
#include <string>
#include <string_view>

#include "io/system/system.h"

// What the files for Windows share.

namespace loadstone::io::system {

inline std::wstring to_wide(std::string_view text) {
  const int size = static_cast<int>(text.size());
  std::wstring wide(text.size(), L'\0');
  wide.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), size, wide.data(), size));
  return wide;
}

inline std::string from_wide(std::wstring_view wide) {
  const int size = static_cast<int>(wide.size());
  std::string text(3 * wide.size(), '\0');
  text.resize(
      WideCharToMultiByte(CP_UTF8, 0, wide.data(), size, text.data(), 3 * size, nullptr, nullptr));
  return text;
}

/// For the many calls that fill a buffer and give its length, or else the room that they need.
/// Empty on failure.
template <class Fill>
std::wstring filled_by(Fill fill) {
  std::wstring text(MAX_PATH, L'\0');
  while (true) {
    const DWORD length = fill(text.data(), static_cast<DWORD>(text.size()));
    const bool fits = length < text.size();
    text.resize(length + (fits ? 0 : 1));
    if (fits) return text;
  }
}

// NOLINTNEXTLINE(performance-no-int-to-ptr): a HANDLE is a number.
inline HANDLE to_win32(Handle handle) { return reinterpret_cast<HANDLE>(handle); }

struct HandleCloser {
  void operator()(HANDLE handle) const noexcept {
    const DWORD cause = GetLastError();
    CloseHandle(handle);
    SetLastError(cause);
  }
};
using OwnedHandle = std::unique_ptr<void, HandleCloser>;

/// Sets `errno` from `GetLastError` unless the call succeeded, and says whether it did.
bool succeeded(bool result) noexcept;
/// Hands the handle to the caller of system.h, or sets `errno` if it is null.
Handle handed_over(OwnedHandle handle) noexcept;

/// Absolute, and with the prefix that lifts the limit of 260 characters.
std::wstring to_long_path(const Path& path);
/// Where an open file is now, as `to_long_path` would give it.
std::wstring final_path_of(HANDLE file);

/// Null on failure. It opens folders too. Others may read, write, rename and remove the file
/// meanwhile, as on Unix.
OwnedHandle open_shared(const std::wstring& path, DWORD access, DWORD disposition = OPEN_EXISTING,
                        DWORD flags = 0) noexcept;

}  // namespace loadstone::io::system
