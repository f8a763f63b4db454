#include "io/file_sink.h"

#include <cerrno>

#include "core/align.h"
#include "core/messages.h"
#include "io/folder.h"

namespace loadstone {
namespace io {

void require_replaceable(const Path& path) {
  if (entry_exists(path) && system::names_open_descriptor(path)) {
    fail(ErrorCode::Io,
         "{}: not a regular file, but an open descriptor; save to a stream to write to one",
         path.text());
  }
  const std::optional<system::Status> status = system::status_of(path);
  if (!status) {
    if (errno == ENAMETOOLONG) fail_system(path.text(), "create", errno);
    return;
  }
  if (status->kind == system::Kind::Folder) fail_system(path.text(), "replace", EISDIR);
  if (status->kind != system::Kind::File) {
    fail(ErrorCode::Io, "{}: not a regular file; save to a stream to write to a pipe or a device",
         path.text());
  }
}

void require_removable(const Path& path) {
  if (!system::may_remove(path)) fail_system(path.text(), "replace", EPERM);
}

void require_writable(const Path& folder, std::uint64_t bytes) {
  Path existing = absolute_path(folder);
  // On Windows even the root, which is a drive, may be missing.
  while (!entry_exists(existing) && existing != existing.parent_path())
    existing = existing.parent_path();
  const Path name = ".loadstone-" + unique_suffix();
  try {
    const FileSink never_committed(existing / name, {.sync = false});
  } catch (const Error& error) {
    fail_system(folder.empty() ? "." : folder.text(), "write in it", error.system_code());
  }
  const std::uint64_t room = system::free_bytes(existing).value_or(bytes);
  if (bytes <= room) return;
  fail_system(existing.text(),
              fmt::format("write {} bytes where {} are free", grouped(bytes), grouped(room)),
              ENOSPC);
}

FileSink::FileSink(const Path& path, Options options)
    : path_(absolute_path(path)), options_(std::move(options)) {
  if (options_.stands_for.empty()) options_.stands_for = path;
  require_replaceable(options_.stands_for);
  create();
  // This comes before any data, so that a private file is never readable by others.
  system::inherit_permissions(file_.get(), options_.stands_for);
}

FileSink::TemporaryName::~TemporaryName() {
  if (!path.empty()) system::remove_file(path);
}

Path FileSink::temporary_name() const {
  return path_.parent_path() / fmt::format(".loadstone-{}.tmp", unique_suffix());
}

void FileSink::create() {
  file_ = Descriptor(system::create_nameless(path_.parent_path()));
  if (file_) return;
  Path named = temporary_name();
  file_ = Descriptor(named, system::OpenFor::Creating);
  if (!file_) fail_system(options_.stands_for.text(), "create", errno);
  temporary_.path = std::move(named);
}

// A full disk shows at once, and the writes need not allocate blocks one by one.
void FileSink::reserve(std::uint64_t size) {
  if (size == 0 || system::reserve(file_.get(), size)) return;
  const int code = errno;
  fail_system(name(), fmt::format("reserve {} bytes", grouped(size)), code);
}

void FileSink::write(std::uint64_t offset, std::span<const std::byte> bytes) {
  unsynced_ += bytes.size();
  file_.write(options_.stands_for.text(), offset, bytes);
  if (options_.sync) write_back_steadily(offset + bytes.size());
}

bool FileSink::share_blocks(std::uint64_t offset, const File& from, std::uint64_t from_offset,
                            std::uint64_t size) {
  Descriptor spare;
  const system::Handle source = from.descriptor(spare);
  const bool is_shared = system::share_blocks(source, from_offset, file_.get(), offset, size);
  from.check_unchanged(source);
  return is_shared;
}

// The disk works while we write, and never falls far behind: the last sync, which nothing can
// interrupt, stays short.
void FileSink::write_back_steadily(std::uint64_t end) {
  constexpr std::uint64_t kStep = 8 * kMiB;
  constexpr std::uint64_t kInFlight = 128 * kMiB;
  if (unsynced_ < kStep) return;
  unsynced_ = 0;
  // Stopping short of `end` keeps the next write off a page that is being written back.
  if ((end >= kHugePage && !system::start_write_back(file_.get(), 0, round_down(end, kHugePage))) ||
      (end > kInFlight && !system::wait_for_write_back(file_.get(), 0, end - kInFlight))) {
    fail_system(options_.stands_for.text(), "sync", errno);
  }
}

void FileSink::commit() {
  const std::string place = name();
  if (options_.sync) file_.sync(place);
  if (temporary_.path.empty()) {
    Path named = temporary_name();
    if (!system::give_name(file_.get(), named)) fail_system(place, "create", errno);
    temporary_.path = std::move(named);
  }
  if (!file_.close()) fail_system(place, "write", errno);
  options_.publish ? options_.publish(temporary_.path) : move_file(temporary_.path, path_, true);
  temporary_.path = {};
  if (options_.sync) sync_folder(path_.parent_path());
}

}  // namespace io

std::shared_ptr<Sink> file_sink(const std::filesystem::path& path, bool sync) {
  return std::make_shared<io::FileSink>(path, io::FileSink::Options{.sync = sync});
}

}  // namespace loadstone
