#include "faults/sweep.h"

#include <fmt/core.h>
#include <gtest/gtest.h>

#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <exception>
#include <filesystem>
#include <thread>

#include "faults/hooks.h"
#include "io/environment.h"
#include "loadstone/error.h"
#include "loadstone/memory.h"
#include "support/watch.h"

namespace loadstone::test {
namespace sweep {

enum class Fails : std::uint8_t {
  Nothing,
  OneAllocation,
  LaterAllocations,
  OneCall,
  LaterCallsOfItsName,
  LaterCalls
};
constexpr std::array kFailsNames{"nothing",  "one allocation",          "later allocations",
                                 "one call", "later calls of its name", "later calls"};

FaultCounts totals;

class Summary final : public testing::Environment {
  void TearDown() override {
    for (const auto& [name, count] : totals) fmt::print("{:>8} faults in {}\n", count, name);
  }
};
const testing::Environment* const summary = testing::AddGlobalTestEnvironment(new Summary);

std::ptrdiff_t live_threads() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

/// A thread stays listed for a moment after it has been joined.
bool threads_fall_to(std::ptrdiff_t count) {
  for (int wait = 0; wait < 50'000; ++wait) {
    if (live_threads() <= count) return true;
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
  return false;
}

/// One run of a trial.
class Attempt {
 public:
  Attempt(const Trial& trial, Fails fails, std::size_t nth)
      : trial_(trial), fails_(fails), nth_(nth) {}

  /// Gives the name of what failed first, or nothing if the run ended before the nth step.
  std::string_view make() {
    const SyscallFaults faults([this](const Syscall& call) { return decide(call); });
    trial_.prepare();
    const std::exception_ptr thrown = run();
    if (thrown) expect_true_cause(thrown);
    trial_.check({thrown != nullptr, !failed_unlink_});
    EXPECT_EQ(mapped_bytes_, 0);
    return first_failed_;
  }

 private:
  std::exception_ptr run() {
    const bool on_heap = fails_ == Fails::OneAllocation || fails_ == Fails::LaterAllocations;
    std::exception_ptr thrown;
    fails_calls_ = fails_ >= Fails::OneCall;
    if (on_heap) fail_allocations(nth_, fails_ == Fails::OneAllocation ? nth_ : SIZE_MAX);
    try {
      trial_.run();
    } catch (...) {
      thrown = std::current_exception();
    }
    fails_calls_ = false;
    if (on_heap && stop_failing_allocations() >= nth_) first_failed_ = "new";
    return thrown;
  }

  Fault decide(const Syscall& call) {
    if (call.name == "munmap") {
      mapped_bytes_ -= static_cast<std::int64_t>(call.size);
      return {};
    }
    if (fails_calls_ && is_to_fail(call.name)) {
      failed_unlink_ |= call.name == "unlink";
      const bool needs_memory = call.name == "mmap" || call.name == "madvise";
      failed_mapping_ |= needs_memory;
      if (call.name == "pthread_create") return {.error = EAGAIN};
      return {.error = needs_memory ? ENOMEM : EIO};
    }
    if (call.name == "mmap") mapped_bytes_ += static_cast<std::int64_t>(call.size);
    return trial_.refuse ? trial_.refuse(call) : Fault{};
  }

  bool is_to_fail(std::string_view name) {
    if (++calls_ == nth_) first_failed_ = name;
    if (calls_ <= nth_) return calls_ == nth_;
    return fails_ == Fails::LaterCalls ||
           (fails_ == Fails::LaterCallsOfItsName && name == first_failed_);
  }

  void expect_true_cause(const std::exception_ptr& thrown) const {
    const bool on_heap = first_failed_ == "new";
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      EXPECT_TRUE(error.code() == ErrorCode::OutOfMemory
                      ? on_heap || failed_mapping_
                      : error.code() == ErrorCode::Io && error.system_code() == EIO)
          << first_failed_ << ": " << error.what();
    } catch (const std::bad_alloc&) {
      EXPECT_TRUE(on_heap) << first_failed_ << ": std::bad_alloc";
    } catch (const std::exception& other) {
      ADD_FAILURE() << first_failed_ << ": a foreign exception: " << other.what();
    }
  }

  const Trial& trial_;
  Fails fails_;
  std::size_t nth_;
  std::atomic<bool> fails_calls_ = false;
  std::size_t calls_ = 0;
  std::string_view first_failed_;
  bool failed_unlink_ = false;
  bool failed_mapping_ = false;
  std::int64_t mapped_bytes_ = 0;
};

std::string_view attempt_without_leaks(const Trial& trial, Fails fails, std::size_t nth) {
  SCOPED_TRACE(fmt::format("failing {} at step {}", kFailsNames[static_cast<int>(fails)], nth));
  const std::ptrdiff_t threads = live_threads();
  const std::ptrdiff_t descriptors = open_descriptors();
  const MemoryStats tensors = memory();
  std::int64_t heap = live_heap_bytes();
  const std::string_view failed = Attempt(trial, fails, nth).make();
  // RE2 keeps the states that new text leads to. They stop growing, and a leak does not.
  for (int again = 0; again < 5 && live_heap_bytes() != heap; ++again) {
    heap = live_heap_bytes();
    Attempt(trial, fails, nth).make();
  }
  if (!testing::Test::HasFailure()) {  // A failure's message stays on the heap.
    EXPECT_EQ(live_heap_bytes() - heap, 0);
  }
  EXPECT_EQ(memory().active, tensors.active);
  EXPECT_EQ(memory().mapped, tensors.mapped);
  EXPECT_EQ(open_descriptors(), descriptors);
  EXPECT_TRUE(threads_fall_to(threads));
  return failed;
}

FaultCounts each_step(const Trial& trial, std::initializer_list<Fails> ways, std::size_t stride) {
  // What is made once for the process is no leak. Some of it only a second save needs.
  for (int i = 0; i < 2; ++i) Attempt(trial, Fails::Nothing, 0).make();
  static std::size_t sweeps = 0;
  FaultCounts counts;
  for (const Fails fails : ways) {
    for (std::size_t nth = 1 + sweeps++ % stride; !testing::Test::HasFailure(); nth += stride) {
      const std::string failed(attempt_without_leaks(trial, fails, nth));
      if (failed.empty()) break;
      ++counts[failed];
      ++totals[failed];
    }
  }
  EXPECT_TRUE(!counts.empty() || testing::Test::HasFailure()) << "nothing was failed";
  return counts;
}

}  // namespace sweep

FaultCounts fail_each_allocation(const Trial& trial) {
  using enum sweep::Fails;
  const std::size_t stride = std::stoul(io::variable({"LOADSTONE_FAULT_STRIDE"}).value_or("1"));
  return sweep::each_step(trial, {OneAllocation, LaterAllocations}, stride);
}

FaultCounts fail_each_call(const Trial& trial) {
  using enum sweep::Fails;
  return sweep::each_step(trial, {OneCall, LaterCallsOfItsName, LaterCalls}, 1);
}

}  // namespace loadstone::test
