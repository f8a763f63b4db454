#include "io/system/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>

namespace loadstone::io::system {
namespace {

constexpr std::array kInterrupts{SIGINT, SIGTERM, SIGHUP};

std::array<struct sigaction, kInterrupts.size()> earlier_actions;
std::atomic<int> received_signal = 0;

}  // namespace

std::vector<std::string> start_program(int argc, char** argv) {
  // A file past `ulimit -f` is then a failed write, which is cleaned up, rather than a kill.
  std::signal(SIGXFSZ, SIG_IGN);
  return {argv, argv + argc};
}

std::optional<std::size_t> terminal_width(std::FILE* stream) {
  if (isatty(fileno(stream)) == 0) return std::nullopt;
  winsize size{};
  return ioctl(fileno(stream), TIOCGWINSZ, &size) == 0 ? size.ws_col : 0;
}

bool enable_colours(std::FILE* stream) { return isatty(fileno(stream)) != 0; }

std::uint64_t physical_memory() {
  return static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
}

void defer_interrupts() {
  struct sigaction noting{};
  noting.sa_handler = [](int signal) { received_signal = signal; };
  noting.sa_flags = SA_RESTART;
  for (std::size_t i = 0; i < kInterrupts.size(); ++i) {
    sigaction(kInterrupts[i], nullptr, &earlier_actions[i]);
    if (earlier_actions[i].sa_handler != SIG_IGN) sigaction(kInterrupts[i], &noting, nullptr);
  }
}

bool is_interrupted() { return received_signal != 0; }

void resume_interrupts() {
  for (std::size_t i = 0; i < kInterrupts.size(); ++i)
    sigaction(kInterrupts[i], &earlier_actions[i], nullptr);
  if (is_interrupted()) std::raise(received_signal);
}

}  // namespace loadstone::io::system
