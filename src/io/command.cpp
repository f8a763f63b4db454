#include "io/command.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <optional>

#include "core/messages.h"
#include "core/stop.h"
#include "io/descriptor.h"

namespace loadstone::io {
namespace {

/// A running program and the pipe of its output. It does not outlive this object.
class ChildProcess {
 public:
  explicit ChildProcess(const std::string& command) {
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_system("the command", "make its pipe", errno);
    output_ = ends[0];
    const int code = spawn(command, ends[1]);
    close(ends[1]);
    if (code == 0) return;
    close(output_);
    fail_system("the command", "start it", code);
  }
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;

  ~ChildProcess() {
    if (output_ >= 0) close(output_);
    if (status()) return;
    kill(id_, SIGKILL);
    while (waitpid(id_, nullptr, 0) < 0 && errno == EINTR) {
    }
  }

  /// As `waitpid` gives it, or nothing while the program runs. A process that ignores SIGCHLD
  /// cannot learn it, and gets success.
  std::optional<int> status() {
    if (int status = 0; !status_ && waitpid(id_, &status, WNOHANG) != 0) status_ = status;
    return status_;
  }

  /// Appends the output that comes within that time. False if none did.
  bool read_into(std::string& text, int milliseconds) {
    pollfd wanted{output_, POLLIN, 0};  // Once the pipe is closed, poll only waits.
    if (poll(&wanted, 1, milliseconds) <= 0) return false;
    std::array<char, 4096> bytes{};
    const ssize_t count = read(output_, bytes.data(), bytes.size());
    if (count > 0) {
      text.append(bytes.data(), count);
    } else {
      close(std::exchange(output_, -1));
    }
    return count > 0;
  }

 private:
  int spawn(const std::string& command, int output) {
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
    int code = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (code == 0)
      code = posix_spawn(&id_, arguments[0], &actions, &attributes, arguments.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    return code;
  }

  pid_t id_ = 0;
  int output_ = -1;
  std::optional<int> status_;
};

}  // namespace

std::string output_of_command(const std::string& command, std::size_t most_bytes) {
  constexpr int kPollMilliseconds = 10;
  ChildProcess child(command);
  std::string text;
  // The program's exit ends the wait, not its pipe's: it may leave an agent that holds the pipe.
  for (bool is_done = false; !is_done;) {
    const bool has_exited = child.status().has_value();
    is_done = !child.read_into(text, has_exited ? 0 : kPollMilliseconds) && has_exited;
    check_stop();
    if (text.size() > most_bytes) {
      fail(ErrorCode::Io, "the command printed over {} bytes", grouped(most_bytes));
    }
  }
  const int status = *child.status();
  if (WIFSIGNALED(status)) fail(ErrorCode::Io, "signal {} ended the command", WTERMSIG(status));
  if (status != 0) fail(ErrorCode::Io, "the command exited with status {}", WEXITSTATUS(status));
  return text;
}

}  // namespace loadstone::io
