// This process and those that it starts, on any Unix system.

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <utility>

#include "io/system/posix/posix.h"

#ifdef __APPLE__
#include <crt_externs.h>
#define environ (*_NSGetEnviron())
#endif

namespace loadstone::io::system {
namespace {

bool make_pipe(std::array<int, 2>& ends) {
#ifdef __APPLE__
  return pipe(ends.data()) == 0 && fcntl(ends[0], F_SETFD, FD_CLOEXEC) == 0 &&
         fcntl(ends[1], F_SETFD, FD_CLOEXEC) == 0;
#else
  return pipe2(ends.data(), O_CLOEXEC) == 0;
#endif
}

Handle spawn(const std::string& command, int output) {
  // With exec the program takes the shell's place, so it is the one that a kill reaches.
  std::array<std::string, 3> words{"/bin/sh", "-c", "exec " + command};
  const std::array<char*, 4> arguments{words[0].data(), words[1].data(), words[2].data()};
  // The signals that this thread blocks, such as Ctrl-C's, must still reach the program.
  sigset_t blocked;
  sigemptyset(&blocked);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &blocked);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  pid_t id = 0;
  int code = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  if (code == 0)
    code = posix_spawn(&id, arguments[0], &actions, &attributes, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  errno = code;
  return code == 0 ? id : kNoHandle;
}

}  // namespace

std::uint64_t descriptor_limit() {
  rlimit limit{};
  return getrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_cur : RLIM_INFINITY;
}

std::int64_t process_id() { return getpid(); }

std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): we never set one.
  return value == nullptr ? std::nullopt : std::optional<std::string>(value);
}

const char* home_variable() { return "HOME"; }

// Those of Debian, Fedora, SUSE, and of macOS and Alpine.
std::vector<Path> certificate_bundles() {
  return {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
          "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"};
}

ThreadTimes thread_times() {
  const auto read = [](clockid_t clock) {
    timespec time{};
    clock_gettime(clock, &time);
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
  };
  return {read(CLOCK_MONOTONIC), read(CLOCK_THREAD_CPUTIME_ID)};
}

void* load_cuda_driver(std::string& fault) {
  void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): its text is the thread's own.
  if (library == nullptr) fault = dlerror();
  return library;
}

void* find_symbol(void* library, const char* name) { return dlsym(library, name); }

ChildProcess::~ChildProcess() {
  if (output_ != kNoHandle) close(output_);
  if (process_ == kNoHandle || exit()) return;
  kill(static_cast<pid_t>(process_), SIGKILL);
  uninterrupted([&] { return waitpid(static_cast<pid_t>(process_), nullptr, 0); });
}

bool ChildProcess::start(const std::string& command) {
  std::array<int, 2> ends{};
  if (!make_pipe(ends)) return false;
  output_ = ends[0];
  process_ = spawn(command, ends[1]);
  abandon(ends[1]);
  return process_ != kNoHandle;
}

// A process that ignores SIGCHLD cannot learn the status, and gets success.
std::optional<ChildProcess::Exit> ChildProcess::exit() {
  if (int status = 0; !exit_ && waitpid(static_cast<pid_t>(process_), &status, WNOHANG) != 0) {
    exit_ = WIFSIGNALED(status) ? Exit{.signal = WTERMSIG(status)} : Exit{WEXITSTATUS(status)};
  }
  return exit_;
}

bool ChildProcess::read_into(std::string& text, std::chrono::milliseconds patience) {
  pollfd wanted{descriptor_of(output_), POLLIN, 0};  // Once the pipe is closed, poll only waits.
  if (poll(&wanted, 1, static_cast<int>(patience.count())) <= 0) return false;
  std::array<char, 4096> bytes{};
  const ssize_t count = read(wanted.fd, bytes.data(), bytes.size());
  if (count > 0) {
    text.append(bytes.data(), count);
  } else {
    close(std::exchange(output_, kNoHandle));
  }
  return count > 0;
}

}  // namespace loadstone::io::system
