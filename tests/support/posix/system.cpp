#include "support/system.h"

#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <utility>

namespace loadstone::test {

bool is_unix() { return true; }

void make_symlink(const std::filesystem::path& target, const std::filesystem::path& link) {
  std::filesystem::create_symlink(target, link);
}

void make_pipe(const std::filesystem::path& path) { ASSERT_EQ(mkfifo(path.c_str(), 0600), 0); }

unsigned set_umask(unsigned mask) { return umask(static_cast<mode_t>(mask)); }

std::uint64_t set_descriptor_limit(std::uint64_t limit) {
  rlimit both{};
  EXPECT_EQ(getrlimit(RLIMIT_NOFILE, &both), 0);
  const std::uint64_t old = std::exchange(both.rlim_cur, limit);
  EXPECT_EQ(setrlimit(RLIMIT_NOFILE, &both), 0);
  return old;
}

int status_in_fork(const std::function<int()>& child) {
  std::fflush(nullptr);
  const pid_t process = fork();
  if (process == 0) {
    alarm(60);  // A deadlock should fail the test, not hang it.
    const int status = child();
    std::fflush(nullptr);
    _exit(status);
  }
  int status = 0;
  return waitpid(process, &status, 0) == process && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

}  // namespace loadstone::test
