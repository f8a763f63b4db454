// The last section of system.h, for every system but Linux.

#include <cerrno>

#include "io/system/system.h"

namespace loadstone::io::system {

Handle create_nameless(const Path& /*folder*/) { return kNoHandle; }

bool give_name(Handle /*nameless*/, const Path& /*path*/) {
  errno = ENOTSUP;
  return false;
}

bool share_blocks(Handle /*from*/, std::uint64_t /*from_offset*/, Handle /*to*/,
                  std::uint64_t /*to_offset*/, std::uint64_t /*size*/) {
  return false;
}

void request_range(Handle /*file*/, std::uint64_t /*offset*/, std::size_t /*size*/) {}

bool start_write_back(Handle /*file*/, std::uint64_t /*offset*/, std::uint64_t /*size*/) {
  return true;
}

bool wait_for_write_back(Handle /*file*/, std::uint64_t /*offset*/, std::uint64_t /*size*/) {
  return true;
}

CacheProbe cache_probe_for(Handle /*file*/, std::uint64_t /*size*/) {
  return [](Handle, std::uint64_t) { return std::optional<bool>(); };
}

Handle open_mark_board() { return kNoHandle; }
void post_mark(Handle /*board*/, std::uint64_t /*number*/) {}
bool has_mark_of_another(Handle /*board*/, std::uint64_t /*number*/) { return false; }
void remove_marks(Handle /*board*/) noexcept {}

void prefer_huge_pages(std::span<std::byte> /*pages*/) noexcept {}
void prefer_numa_node(std::span<std::byte> /*pages*/, int /*node*/) noexcept {}
std::optional<std::uint64_t> address_space_left() { return std::nullopt; }

}  // namespace loadstone::io::system
