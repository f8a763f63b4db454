#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/path.h"

// Every call that the library makes to the operating system. The folders beside this file implement
// it, and cmake/System.cmake chooses among them:
//
//   posix/       what Linux, macOS and other Unix systems share
//   linux/       the rest, for Linux
//   macos/       the rest, for macOS
//   plain/       the rest, from POSIX alone
//   windows/     Windows 10 and later
//   not_linux/   what only Linux can do, left undone
//
// Nothing here decides or reports anything. A call that fails gives false, nothing, null or
// `kNoHandle`, and leaves the cause in `errno`, in POSIX's numbers on every system. A call that a
// signal interrupts is made again. Any thread may make any call.

namespace loadstone::io::system {

// Paths

/// Replaces the system's other separator, if it has one, with `/`.
void turn_slashes(std::string& path) noexcept;
/// Of `/`, `C:/` or `//server/share/` at the start.
std::size_t root_length(std::string_view path) noexcept;
/// False if the system would take this for something else than one file's name in a folder, as
/// Windows does `NUL` and `file:stream`.
bool is_plain_name(std::string_view name) noexcept;
std::optional<Path> absolute(const Path& path);
/// Absolute, and with no link in it.
std::optional<Path> resolved(const Path& path);

// Open files

/// A descriptor, or Windows' `HANDLE`. No program that this one starts inherits it.
using Handle = std::intptr_t;
inline constexpr Handle kNoHandle = -1;

enum class OpenFor : std::uint8_t {
  Reading,            ///< It does not wait for a named pipe's writer.
  SequentialReading,  ///< The system reads far ahead.
  DirectReading,      ///< Around the page cache. Offsets, sizes and addresses are in whole sectors.
  Writing,            ///< A file that exists.
  WritingOrCreating,
  Creating,  ///< Fails with `EEXIST` if anything has the name.
};

Handle open(const Path& path, OpenFor purpose);
/// False if the system reports an error, as network file systems do for late writes.
bool close(Handle file) noexcept;
/// Whether the process can open few more files while it holds this one, which it opened last.
bool is_near_handle_limit(Handle file);

/// These give the bytes moved, which may be fewer than asked, and -1 on failure. A read gives 0 at
/// the end of the file.
std::int64_t read_at(Handle file, std::uint64_t offset, std::span<std::byte> out);
std::int64_t read_at(Handle file, std::uint64_t offset, std::span<std::byte> first,
                     std::span<std::byte> second);
std::int64_t write_at(Handle file, std::uint64_t offset, std::span<const std::byte> bytes);
/// Sets room aside for an empty file, where the file system can.
bool reserve(Handle file, std::uint64_t size);
/// Returns once the file would survive a loss of power.
bool sync(Handle file);
/// Gives the file the owner and the permissions of the one at `old`, as far as it can.
void inherit_permissions(Handle file, const Path& old);

enum class Kind : std::uint8_t { File, Folder, Link, Other };

struct Status {
  Kind kind = Kind::Other;
  std::uint64_t device = 0;
  std::uint64_t inode = 0;
  std::uint64_t size = 0;
  std::int64_t modified_ns = 0;  ///< Since 1970. A time outside the years 1678 to 2262 wraps.

  bool operator==(const Status&) const = default;
};

std::optional<Status> status_of(Handle file) noexcept;

// Folders and their entries

enum class Links : std::uint8_t { Follow, Keep };

std::optional<Status> status_of(const Path& path, Links links = Links::Follow) noexcept;
std::optional<Path> read_link(const Path& link);
bool may_read(const Path& path);
/// False if only another user may remove or replace this entry, as in `/tmp`.
bool may_remove(const Path& path);
/// True of `/dev/stdout`, even where that is a regular file, and of any link to it.
bool names_open_descriptor(const Path& path);
/// For this user. Nothing if the file system does not say.
std::optional<std::uint64_t> free_bytes(const Path& folder);
/// Whether that changed the file.
bool set_writable(const Path& file, bool is_writable);
/// Sets the time of its last change to now.
bool touch(const Path& file);

/// Calls `visit` for each entry but `.` and `..`. `is_file` may be false of a file.
bool list_folder(const Path& folder,
                 const std::function<void(std::string_view name, bool is_file)>& visit);
bool make_folder(const Path& folder);
bool remove_folder(const Path& folder) noexcept;
bool remove_file(const Path& file) noexcept;
/// Removes what it can, and follows no link.
void remove_tree(const Path& path) noexcept;
/// Replaces what is at `to`, and not what a link there leads to, even while it is open or mapped.
/// It is atomic, except on Windows where `to` is in use: see docs/platforms.md.
bool rename(const Path& from, const Path& to);
/// These fail with `EPERM`, `ENOTSUP` or `ENOSYS` where there are no such links.
bool make_hard_link(const Path& file, const Path& link);
bool make_symbolic_link(const Path& target, const Path& link);
bool sync_folder(const Path& folder);

// Advisory locks. Each is held until its handle is closed or its process ends. They fail with
// `EWOULDBLOCK` if someone holds the lock, and with `ENOLCK` if the file system has none.

/// It makes the file, and is the lock that Python's `filelock` takes.
Handle try_lock_file(const Path& file);
Handle try_lock_folder(const Path& folder);
/// Whether only this machine can reach the folder, so that the lock on it keeps everyone out.
bool is_on_local_file_system(const Path& folder);

// Memory

std::size_t page_size();
/// What the offset of a mapping is a multiple of.
std::size_t mapping_granularity();
/// Private, writable zeros. `is_sparse` says that few will be written, so they may outsize the
/// memory where the system allows that.
std::byte* allocate_pages(std::size_t size, bool is_sparse);
/// Copy-on-write pages of a range that lies within the file.
std::byte* map_file(Handle file, std::uint64_t offset, std::size_t size);
/// Gives back the memory of whole pages out of what those two gave. They must not be used again.
void release_pages(std::span<std::byte> pages) noexcept;
/// Call this once after all of its pages have been released, with the address of any of them.
void end_allocation(std::byte* page) noexcept;
/// Makes the pages fit for direct reads: a `fork` cannot move them from under a read in flight. A
/// forked child sees zeros there.
bool wipe_on_fork(std::span<std::byte> pages) noexcept;
bool keep_on_fork(std::span<std::byte> pages) noexcept;

// The machine and the process

/// How many threads can run at once, by the affinity mask and the container's quota.
unsigned usable_cpus();
/// Bytes that this process can still take, by the machine's and the container's accounts. Page
/// cache counts as free. Nothing where the system does not say.
std::optional<std::uint64_t> available_memory();
/// How many files the process may have open.
std::uint64_t descriptor_limit();
/// Differs in a forked child.
std::int64_t process_id();
/// Nothing if it is not set.
std::optional<std::string> environment_variable(const char* name);
/// The variable that names the user's folder.
const char* home_variable();
/// Where this system may keep its trusted certificates as one file.
std::vector<Path> certificate_bundles();

/// One reading of two clocks, each from a start of its own.
struct ThreadTimes {
  std::chrono::nanoseconds wall{};
  std::chrono::nanoseconds cpu{};  ///< How long the calling thread has run on a processor.
};
ThreadTimes thread_times();

/// NVIDIA's driver, loaded for good. If null, `fault` says why.
void* load_cuda_driver(std::string& fault);
void* find_symbol(void* library, const char* name);

/// A running program and the pipe of its output. The destructor kills it if it still runs.
class ChildProcess {
 public:
  struct Exit {
    int status = 0;
    int signal = 0;  ///< That ended it, if one did.
  };

  ChildProcess() = default;
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  /// `command` has the program's words as this system's shell would read them.
  bool start(const std::string& command);
  /// Nothing while the program runs.
  std::optional<Exit> exit();
  /// Appends the output that comes within that time. False if none did.
  bool read_into(std::string& text, std::chrono::milliseconds patience);

 private:
  Handle process_ = kNoHandle;
  Handle output_ = kNoHandle;
  std::optional<Exit> exit_;
};

// What only Linux does. The library is right without any of it.

/// A file in this folder that has no name, and so ends with its process, until `give_name`.
Handle create_nameless(const Path& folder);
bool give_name(Handle nameless, const Path& path);
/// Gives `to` a range of `from` with no copy, as XFS and Btrfs can within one file system.
bool share_blocks(Handle from, std::uint64_t from_offset, Handle to, std::uint64_t to_offset,
                  std::uint64_t size);
/// Starts to bring the range into the page cache. Reading it afterwards sets off no read-ahead.
void request_range(Handle file, std::uint64_t offset, std::size_t size);
/// The first starts writing a range to the disk, and the second waits for what has been started. A
/// failure of the disk that they report is not reported again by `sync`.
bool start_write_back(Handle file, std::uint64_t offset, std::uint64_t size);
bool wait_for_write_back(Handle file, std::uint64_t offset, std::uint64_t size);

/// Says whether the page cache holds the byte at `offset`, or nothing if it cannot tell.
using CacheProbe = std::optional<bool> (*)(Handle file, std::uint64_t offset);
CacheProbe cache_probe_for(Handle file, std::uint64_t size);

/// A board on which the processes of this machine post numbers for one another. A process's marks
/// end with it.
Handle open_mark_board();
void post_mark(Handle board, std::uint64_t number);
bool has_mark_of_another(Handle board, std::uint64_t number);
void remove_marks(Handle board) noexcept;

/// Both are hints, for pages that have not been touched yet.
void prefer_huge_pages(std::span<std::byte> pages) noexcept;
void prefer_numa_node(std::span<std::byte> pages, int node) noexcept;
/// Under `ulimit -v`. Nothing if there is no such limit.
std::optional<std::uint64_t> address_space_left();

}  // namespace loadstone::io::system
