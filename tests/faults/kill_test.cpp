// A process that saves in a loop, and gets SIGKILL at a random moment.

#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <ctime>
#include <random>

#include "faults/weights.h"
#include "io/environment.h"

namespace loadstone::test {
namespace kill_test {

using std::chrono::nanoseconds;

/// The kernel sends the signal, so the moment does not depend on when another process gets to run.
void be_killed_after(nanoseconds delay) {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGKILL;
  timer_t timer{};
  const itimerspec when{{}, {delay.count() / 1'000'000'000, delay.count() % 1'000'000'000}};
  if (timer_create(CLOCK_MONOTONIC, &event, &timer) != 0 ||
      timer_settime(timer, 0, &when, nullptr) != 0) {
    _exit(1);
  }
}

class Killing : public testing::TestWithParam<Storage> {
 protected:
  void save_model(std::size_t number) const {
    save(path, models[number % 2], GetParam().options(kManyValues));
  }

  nanoseconds time_of_a_save() const {
    nanoseconds least = nanoseconds::max();
    for (int i = 0; i < 5; ++i) {
      const auto start = std::chrono::steady_clock::now();
      save_model(0);
      least = std::min<nanoseconds>(least, std::chrono::steady_clock::now() - start);
    }
    return least;
  }

  /// The child saves models 1, 0, 1... and writes a byte after each. The first is to warm it up.
  [[noreturn]] void save_until_killed(int pipe_end, nanoseconds delay) const noexcept {
    for (std::size_t number = 1;; ++number) {
      save_model(number);
      if (write(pipe_end, "", 1) != 1) _exit(1);
      if (number == 1) be_killed_after(delay);
    }
  }

  /// Gives the number of the saves that returned.
  std::size_t kill_a_saver(nanoseconds delay) const {
    std::array<int, 2> ends{};
    if (pipe(ends.data()) != 0) throw std::runtime_error("cannot make a pipe");
    const pid_t child = fork();
    if (child == 0) save_until_killed(ends[1], delay);
    close(ends[1]);
    std::size_t saves = 0;
    for (char byte = 0; read(ends[0], &byte, 1) == 1;) ++saves;
    close(ends[0]);
    int status = 0;
    EXPECT_EQ(waitpid(child, &status, 0), child);
    EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL) << status;
    return saves;
  }

  const TempFolder folder{fast_storage()};
  const fs::path path = folder / GetParam().file;
  const std::array<TensorMap, 2> models{GetParam().weights(0, kManyValues).in_memory(),
                                        GetParam().weights(1, kManyValues).in_memory()};
};

TEST_P(Killing, ASaveLeavesOneWholeModelAndTheNextLeavesNoLitter) {
  const std::string seed = io::variable({"LOADSTONE_KILL_SEED"}).value_or("1");
  std::mt19937_64 random(std::stoull(seed));
  std::uniform_int_distribution<std::int64_t> moments(1, 3 * time_of_a_save().count());
  const Tree clean = list_tree(folder.path());
  int old_ones = 0;
  int new_ones = 0;
  int littered = 0;
  int temporaries = 0;
  for (int kill = 1; kill <= 200 && !HasFailure(); ++kill) {
    const nanoseconds delay(moments(random));
    SCOPED_TRACE(
        fmt::format("LOADSTONE_KILL_SEED={}, kill {}, at {} ns", seed, kill, delay.count()));
    const std::size_t saves = kill_a_saver(delay);
    const Model found = loaded(path);
    const bool is_old = found == model_of(models[saves % 2]);
    EXPECT_TRUE(is_old || found == model_of(models[(saves + 1) % 2]));
    ++(is_old ? old_ones : new_ones);
    temporaries += remove_temporaries(folder.path());
    littered += list_tree(folder.path()) != clean ? 1 : 0;
    save_model(0);
    EXPECT_EQ(list_tree(folder.path()), clean);
  }
  fmt::print(
      "{}: {} kills left the old model and {} the new; {} left files for the next save, and {} a "
      "temporary name\n",
      GetParam().name, old_ones, new_ones, littered, temporaries);
  EXPECT_GT(old_ones, 0);
  EXPECT_GT(new_ones, 0);
}

INSTANTIATE_TEST_SUITE_P(, Killing, testing::Values(kSafetensors, kShardSet), storage_name);

}  // namespace kill_test
}  // namespace loadstone::test
