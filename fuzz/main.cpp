// libFuzzer's entry points: `loadstone_fuzz --target=NAME [libFuzzer's arguments]`.
// Its limits are in CPU time, so that a busy machine gives neither a short run nor a false hang.

#include <sys/time.h>

#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <string>

#include "targets.h"

namespace {

constexpr int kSecondsForAnInput = 5;

const loadstone::fuzz::Target* chosen = nullptr;

}  // namespace

extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  for (const loadstone::fuzz::Target& target : loadstone::fuzz::targets()) {
    if (*count > 1 && (*arguments)[1] == "--target=" + std::string(target.name)) chosen = &target;
  }
  if (chosen == nullptr) {
    std::cerr << "The first argument is --target=NAME, for a folder in fuzz/seeds.\n";
    std::exit(2);
  }
  std::signal(SIGPROF, [](int) { std::abort(); });
  // `ulimit -S -t` has run out. This asks libFuzzer to print its figures and end.
  std::signal(SIGXCPU, [](int) { std::raise(SIGUSR1); });  // NOLINT(bugprone-signal-handler)
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const itimerval limit{.it_interval = {},
                        .it_value = {.tv_sec = kSecondsForAnInput, .tv_usec = 0}};
  const itimerval none{};
  setitimer(ITIMER_PROF, &limit, nullptr);
  chosen->run({reinterpret_cast<const char*>(data), size});
  setitimer(ITIMER_PROF, &none, nullptr);
  return 0;
}
