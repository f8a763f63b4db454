#include "io/system/console.h"

#include <fcntl.h>
#include <io.h>

#include <atomic>
#include <cstdlib>

#include "io/system/windows/win32.h"
// It needs windows.h first.
#include <shellapi.h>

namespace loadstone::io::system {
namespace {

std::atomic<bool> has_interrupt = false;
UINT earlier_code_page = 0;

/// The console outlives the program, and its next one expects the old code page.
void restore_code_page() { SetConsoleOutputCP(earlier_code_page); }

BOOL WINAPI restore_before_ending(DWORD /*event*/) {
  restore_code_page();
  return FALSE;
}

BOOL WINAPI note_interrupt(DWORD event) {
  has_interrupt = true;
  // When its window closes, the process ends as soon as this returns, or else after some seconds.
  if (event != CTRL_C_EVENT && event != CTRL_BREAK_EVENT) Sleep(INFINITE);
  return TRUE;
}

}  // namespace

std::vector<std::string> start_program(int /*argc*/, char** /*argv*/) {
  for (std::FILE* stream : {stdin, stdout, stderr}) _setmode(_fileno(stream), _O_BINARY);
  earlier_code_page = GetConsoleOutputCP();
  if (earlier_code_page != 0 && SetConsoleOutputCP(CP_UTF8)) {
    std::atexit(restore_code_page);
    SetConsoleCtrlHandler(restore_before_ending, TRUE);
  }
  // `argv` has lost every character that the machine's code page lacks.
  int count = 0;
  wchar_t** words = CommandLineToArgvW(GetCommandLineW(), &count);
  std::vector<std::string> arguments(count);
  for (int i = 0; i < count; ++i) arguments[i] = from_wide(words[i]);
  LocalFree(static_cast<void*>(words));
  return arguments;
}

// `_isatty` is true of NUL too.
std::optional<std::size_t> terminal_width(std::FILE* stream) {
  CONSOLE_SCREEN_BUFFER_INFO screen{};
  if (!GetConsoleScreenBufferInfo(to_win32(_get_osfhandle(_fileno(stream))), &screen))
    return std::nullopt;
  return screen.srWindow.Right - screen.srWindow.Left + 1;
}

bool enable_colours(std::FILE* stream) {
  HANDLE console = to_win32(_get_osfhandle(_fileno(stream)));
  DWORD mode = 0;
  return GetConsoleMode(console, &mode) &&
         SetConsoleMode(console, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

std::uint64_t physical_memory() {
  MEMORYSTATUSEX memory{};
  memory.dwLength = sizeof memory;
  GlobalMemoryStatusEx(&memory);
  return memory.ullTotalPhys;
}

void defer_interrupts() { SetConsoleCtrlHandler(note_interrupt, TRUE); }

bool is_interrupted() { return has_interrupt; }

void resume_interrupts() {
  SetConsoleCtrlHandler(note_interrupt, FALSE);
  if (!is_interrupted()) return;
  restore_code_page();
  ExitProcess(CONTROL_C_EXIT);
}

}  // namespace loadstone::io::system
