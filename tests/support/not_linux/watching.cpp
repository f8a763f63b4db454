#include "support/system.h"

namespace loadstone::test {
namespace {

[[noreturn]] void cannot_watch() {
  skip_test(
      "only on Linux can a test watch the system's calls, its descriptors and its page cache");
}

}  // namespace

std::ptrdiff_t open_descriptors() { cannot_watch(); }
std::int64_t resident_bytes(const std::byte* /*begin*/, std::size_t /*size*/) { cannot_watch(); }
bool is_direct_read(const Syscall& /*call*/) { cannot_watch(); }
bool opens_nameless_file(const Syscall& /*call*/) { cannot_watch(); }
bool can_read_directly(const std::filesystem::path& /*path*/) { cannot_watch(); }
std::int64_t cached_bytes(const std::filesystem::path& /*path*/) { cannot_watch(); }
bool evict(const std::filesystem::path& /*path*/, std::int64_t /*offset*/) { cannot_watch(); }

SyscallFaults::SyscallFaults(Decide decide) : decide_(std::move(decide)) { cannot_watch(); }
SyscallFaults::SyscallFaults(std::string_view /*name*/, std::size_t /*nth*/, Fault /*fault*/) {
  cannot_watch();
}
SyscallFaults::~SyscallFaults() = default;
std::vector<Syscall> SyscallFaults::calls(std::string_view /*name*/) const { return calls_; }

}  // namespace loadstone::test
