#include "io/file.h"

#include <cerrno>

#include "core/messages.h"

namespace loadstone::io {
namespace {

using system::OpenFor;

[[noreturn]] void fail_to_open(const Path& path, int system_code) {
  const std::optional<Path> target = system::read_link(path);
  fail_system(path.text(), target ? "follow the link to " + target->text() : "open", system_code);
}

}  // namespace

File::File(const Path& path, const std::string& name)
    : name_(name.empty() ? path.text() : name), held_(path, OpenFor::Reading) {
  if (!held_) fail_to_open(path, errno);
  path_ = system::absolute(path).value_or(path);
  identity_ = identify(held_.get());
  if (identity_.kind != system::Kind::File) {
    fail(ErrorCode::Io, "{}: not a regular file; a checkpoint must be readable at any position",
         name_);
  }
}

system::Status File::identify(system::Handle file) const {
  const std::optional<system::Status> status = system::status_of(file);
  if (!status) fail_system(name_, "read its status", errno);
  return *status;
}

// Hosts that share a file system number its device differently, so that is left out.
std::string File::version() const {
  return fmt::format("inode {}, {} bytes, modified at {}", identity_.inode, identity_.size,
                     identity_.modified_ns);
}

std::uint64_t File::identity_hash() const {
  return std::hash<std::string>()(fmt::format("{} {}", identity_.device, identity_.inode));
}

system::Handle File::descriptor(Descriptor& spare) const {
  if (held_) return held_.get();
  spare = Descriptor(path_, OpenFor::Reading);
  if (!spare && errno != ENOENT) fail_system(name_, "reopen", errno);
  if (!spare || identify(spare.get()) != identity_) {
    fail(ErrorCode::FileChanged, "{}: replaced or removed since it was opened; open it again",
         name_);
  }
  return spare.get();
}

Descriptor File::open_again(OpenFor purpose) const {
  Descriptor again(path_, purpose);
  return again && identify(again.get()) == identity_ ? std::move(again) : Descriptor();
}

void File::read(std::uint64_t offset, std::span<std::byte> out) const {
  Descriptor spare;
  read_from(descriptor(spare), offset, out);
}

void File::read_from(system::Handle file, std::uint64_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const std::int64_t got = system::read_at(file, offset, out);
    if (got < 0) fail_system(name_, fmt::format("read at byte {}", grouped(offset)), errno);
    if (got == 0) {
      check_unchanged(file);
      fail(ErrorCode::Truncated, "{}: truncated: it ends at byte {}, though its size is {}", name_,
           grouped(offset), grouped(size()));
    }
    offset += got;
    out = out.subspan(got);
  }
}

void File::check_unchanged(system::Handle file) const {
  const system::Status now = identify(file);
  if (now.size < identity_.size) {
    fail(ErrorCode::FileChanged, "{}: truncated since it was opened, from {} bytes to {}", name_,
         grouped(identity_.size), grouped(now.size));
  }
  if (now.size != identity_.size || now.modified_ns != identity_.modified_ns) {
    fail(ErrorCode::FileChanged, "{}: modified since it was opened; open it again", name_);
  }
}

bool File::is_at_its_path() const { return bool(open_again(OpenFor::Reading)); }

}  // namespace loadstone::io
