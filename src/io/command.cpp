#include "io/command.h"

#include <cerrno>

#include "core/messages.h"
#include "core/stop.h"
#include "io/descriptor.h"

namespace loadstone::io {

std::string output_of_command(const std::string& command, std::size_t most_bytes) {
  using namespace std::chrono_literals;
  system::ChildProcess child;
  if (!child.start(command)) fail_system("the command", "start it", errno);
  std::string text;
  // The program's exit ends the wait, not its pipe's: it may leave an agent that holds the pipe.
  for (bool is_done = false; !is_done;) {
    const bool has_exited = child.exit().has_value();
    is_done = !child.read_into(text, has_exited ? 0ms : 10ms) && has_exited;
    check_stop();
    if (text.size() > most_bytes) {
      fail(ErrorCode::Io, "the command printed over {} bytes", grouped(most_bytes));
    }
  }
  const auto [status, signal] = *child.exit();
  if (signal != 0) fail(ErrorCode::Io, "signal {} ended the command", signal);
  if (status != 0) fail(ErrorCode::Io, "the command exited with status {}", status);
  return text;
}

}  // namespace loadstone::io
