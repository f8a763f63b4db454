#include "support/system.h"

namespace loadstone::test {

bool is_unix() { return false; }

void make_symlink(const std::filesystem::path& /*target*/, const std::filesystem::path& /*link*/) {
  skip_test("most users of Windows may not make symbolic links");
}

void make_pipe(const std::filesystem::path& /*path*/) {
  skip_test("Windows has no pipes in folders");
}

unsigned set_umask(unsigned mask) { return mask; }

std::uint64_t set_descriptor_limit(std::uint64_t limit) { return limit; }

int status_in_fork(const std::function<int()>& /*child*/) { skip_test("Windows has no fork"); }

}  // namespace loadstone::test
