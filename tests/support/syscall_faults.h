#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

// Lets a test watch the library's system calls, and fail, shorten or die at any of them. The linker
// redirects the calls that tests/CMakeLists.txt lists. That needs Linux: elsewhere such a test is
// skipped. Calls made inside shared libraries (by std::filesystem, streams or malloc) are not seen.

namespace loadstone::test {

/// A call that is about to be made. Arguments that it does not have keep their defaults.
struct Syscall {
  std::string_view name{};  ///< `pread`
  std::string path{};       ///< For `rename`, `link` and `linkat`, the new name.
  int fd = -1;
  int flags = 0;
  std::uint64_t offset = 0;
  std::uint64_t size = 0;
};

/// What becomes of a call. By default it is made as asked.
struct Fault {
  int error = 0;  ///< The call fails with this `errno`. Only `close` still does its work.
  std::size_t most_bytes = std::numeric_limits<std::size_t>::max();  ///< For `pread` and `pwrite`.
  bool kill = false;            ///< The process ends before the call, with status `kKilled`.
  bool imitates_clone = false;  ///< A `clone` copies, as if the file system could share blocks.
};

inline constexpr int kKilled = 77;

/// Makes the library's clocks run so that all the time seems to go to the one or to the other.
enum class Bottleneck : std::uint8_t { None, Disk, Processor };
inline std::atomic<Bottleneck> imitated_bottleneck = Bottleneck::None;

/// While it lives, `decide` is asked about each call of every thread. One may live at a time.
/// `decide` runs under a lock, so it needs none of its own and must not wait for another thread;
/// the calls that it makes itself pass unseen.
class SyscallFaults {
 public:
  using Decide = std::function<Fault(const Syscall&)>;

  /// With no `decide`, it only records.
  explicit SyscallFaults(Decide decide = {});
  /// For the `nth` call named `name`, counting from 1. An empty name counts every call.
  SyscallFaults(std::string_view name, std::size_t nth, Fault fault);
  SyscallFaults(const SyscallFaults&) = delete;
  SyscallFaults& operator=(const SyscallFaults&) = delete;
  ~SyscallFaults();

  /// The calls so far that are named `name`, or all of them.
  std::vector<Syscall> calls(std::string_view name = {}) const;

  /// For the wrappers.
  static Fault intercept(Syscall call, const char* path = "");
  /// Whether this thread is within `intercept`, whose allocations are not the library's.
  static bool is_intercepting();

 private:
  Decide decide_;
  std::vector<Syscall> calls_;
};

}  // namespace loadstone::test

// NOLINTBEGIN(bugprone-macro-parentheses)
/// Declares `__real_name`, and begins the definition of its replacement. That is visible, since
/// GNU ld also wraps the references of shared libraries.
#define LOADSTONE_WRAP(Result, name, ...)       \
  extern "C" Result __real_##name(__VA_ARGS__); \
  extern "C" [[gnu::visibility("default")]] Result __wrap_##name(__VA_ARGS__)
// NOLINTEND(bugprone-macro-parentheses)
