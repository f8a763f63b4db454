// This process and those that it starts, on Windows.

#include <algorithm>
#include <array>
#include <bit>
#include <system_error>

#include "io/system/windows/win32.h"

namespace loadstone::io::system {

// A mask describes one group of 64 processors. A process that may use all of it may use the others.
unsigned usable_cpus() {
  DWORD_PTR allowed = 0;
  DWORD_PTR all = 0;
  if (GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all) && allowed != all)
    return std::max(1, std::popcount(allowed));
  return std::max<unsigned>(1, GetActiveProcessorCount(ALL_PROCESSOR_GROUPS));
}

std::uint64_t descriptor_limit() { return std::uint64_t{1} << 24U; }

std::int64_t process_id() { return GetCurrentProcessId(); }

std::optional<std::string> environment_variable(const char* name) {
  const std::wstring wide = to_wide(name);
  SetLastError(ERROR_SUCCESS);
  const std::wstring value = filled_by(
      [&](wchar_t* out, DWORD room) { return GetEnvironmentVariableW(wide.c_str(), out, room); });
  if (value.empty() && GetLastError() == ERROR_ENVVAR_NOT_FOUND) return std::nullopt;
  return from_wide(value);
}

const char* home_variable() { return "USERPROFILE"; }

// Windows keeps them in a store, which libcurl reads. Any user could make C:\etc\ssl\cert.pem.
std::vector<Path> certificate_bundles() { return {}; }

ThreadTimes thread_times() {
  std::array<FILETIME, 4> times{};
  auto& [created, exited, kernel, user] = times;
  GetThreadTimes(GetCurrentThread(), &created, &exited, &kernel, &user);
  const auto length_of = [](FILETIME time) {
    return std::chrono::nanoseconds(
        100 * (std::uint64_t{time.dwHighDateTime} << 32U | time.dwLowDateTime));
  };
  return {std::chrono::steady_clock::now().time_since_epoch(), length_of(kernel) + length_of(user)};
}

void* load_cuda_driver(std::string& fault) {
  HMODULE library = LoadLibraryExW(L"nvcuda.dll", nullptr, LOAD_LIBRARY_SEARCH_SYSTEM32);
  if (library == nullptr)
    fault = "nvcuda.dll: " + std::system_category().message(static_cast<int>(GetLastError()));
  return library;
}

void* find_symbol(void* library, const char* name) {
  return reinterpret_cast<void*>(GetProcAddress(static_cast<HMODULE>(library), name));
}

ChildProcess::~ChildProcess() {
  if (output_ != kNoHandle) close(output_);
  if (process_ == kNoHandle) return;
  if (!exit()) TerminateProcess(to_win32(process_), 1);
  close(process_);
}

// A program on Windows splits its own command line, so no shell is needed.
bool ChildProcess::start(const std::string& command) {
  HANDLE reading = nullptr;
  HANDLE writing = nullptr;
  if (!succeeded(CreatePipe(&reading, &writing, nullptr, 0))) return false;
  output_ = handed_over(OwnedHandle(reading));
  const OwnedHandle childs_end(writing);
  SetHandleInformation(writing, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT);

  STARTUPINFOW startup{};
  startup.cb = sizeof startup;
  startup.dwFlags = STARTF_USESTDHANDLES;
  startup.hStdInput = GetStdHandle(STD_INPUT_HANDLE);
  startup.hStdOutput = writing;
  startup.hStdError = GetStdHandle(STD_ERROR_HANDLE);
  std::wstring line = to_wide(command);
  PROCESS_INFORMATION started{};
  if (!succeeded(CreateProcessW(nullptr, line.data(), nullptr, nullptr, TRUE, 0, nullptr, nullptr,
                                &startup, &started))) {
    return false;
  }
  CloseHandle(started.hThread);
  process_ = handed_over(OwnedHandle(started.hProcess));
  return true;
}

std::optional<ChildProcess::Exit> ChildProcess::exit() {
  if (DWORD status = 0; !exit_ && WaitForSingleObject(to_win32(process_), 0) != WAIT_TIMEOUT) {
    GetExitCodeProcess(to_win32(process_), &status);
    exit_ = Exit{static_cast<int>(status)};
  }
  return exit_;
}

// An anonymous pipe cannot be waited on.
bool ChildProcess::read_into(std::string& text, std::chrono::milliseconds patience) {
  std::array<char, 4096> bytes{};
  DWORD count = 0;
  if (PeekNamedPipe(to_win32(output_), nullptr, 0, nullptr, &count, nullptr) && count != 0 &&
      ReadFile(to_win32(output_), bytes.data(), std::min<DWORD>(count, sizeof bytes), &count,
               nullptr)) {
    text.append(bytes.data(), count);
    return true;
  }
  Sleep(static_cast<DWORD>(patience.count()));
  return false;
}

}  // namespace loadstone::io::system
