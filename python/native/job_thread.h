#pragma once

#include <chrono>
#include <condition_variable>
#include <exception>
#include <functional>
#include <future>
#include <mutex>
#include <stop_token>
#include <utility>

#include "binding.h"

namespace loadstone::python {

/// Runs one of the library's jobs on a thread of its own, so that Python's thread can handle Ctrl-C
/// even while the job waits for a server. The job's callbacks still run on Python's thread, and the
/// job waits for each. So a callback that raises, or a warning that is an error, ends a conversion
/// before it commits.
class JobThread {
 public:
  /// `watching` is an `_options.Load`, of which the threads and the progress are used. `check_stop`
  /// is a Python function that raises once the job should end.
  JobThread(nb::handle watching, nb::handle check_stop)
      : watching_(load_options(watching)), check_stop_(check_stop) {}
  /// For opening, which has neither threads nor progress. `check_stop` may be None.
  explicit JobThread(nb::handle check_stop)
      : watching_{.on_warning = issue_warning}, check_stop_(check_stop) {}

  /// Completes the job's `options` and gives `job(options)`. Call it once, with the GIL held.
  template <class Options, class Job>
  auto run(Options options, const Job& job) {
    if constexpr (requires { options.progress; }) {
      options.threads = watching_.threads;
      options.progress = [this](const Progress& progress) { report(progress); };
    }
    options.stop = stop_.get_token();
    options.on_warning = [this](const Warning& warning) {
      call_back([&] { watching_.on_warning(warning); });
    };
    const NoGil released;
    std::packaged_task<decltype(job(options))()> task([&] { return job(options); });
    auto result = task.get_future();
    const auto thread = std::async(std::launch::async, [&] {
      task();
      const std::lock_guard lock(mutex_);
      finished_ = true;
      changed_.notify_all();
    });
    serve();
    return result.get();
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr auto kInterval = std::chrono::milliseconds(25);

  /// On the job's thread: passes on the first report, the last, and one in each interval.
  void report(const Progress& progress) {
    if (Clock::now() < next_report_ && progress.done < progress.total) return;
    call_back([&] { watching_.progress(progress); });
    next_report_ = Clock::now() + kInterval;
  }

  /// On the job's thread: waits until Python's thread has run the callback.
  void call_back(const std::function<void()>& callback) {
    std::unique_lock lock(mutex_);
    pending_ = &callback;
    changed_.notify_all();
    changed_.wait(lock, [this] { return pending_ == nullptr; });
    if (stop_.stop_requested()) throw Error(ErrorCode::Cancelled, "cancelled");
  }

  /// On Python's thread: runs the callbacks until the job ends. The first exception stops the job,
  /// and is thrown in the place of the job's own outcome.
  void serve() {
    std::exception_ptr failure;
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait_for(lock, kInterval, [this] { return pending_ != nullptr || finished_; });
      if (finished_) break;
      const std::function<void()>* callback = pending_;
      lock.unlock();
      if (!failure) failure = run_python(callback);
      if (failure) stop_.request_stop();
      lock.lock();
      if (callback == nullptr) continue;
      pending_ = nullptr;
      changed_.notify_all();
    }
    if (failure) std::rethrow_exception(failure);
  }

  /// Handles signals, runs the callback unless it is null, and gives what any of that threw.
  std::exception_ptr run_python(const std::function<void()>* callback) const {
    const Gil gil;
    try {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      if (callback != nullptr) (*callback)();
      if (!check_stop_.is_none()) call(check_stop_);
      return nullptr;
    } catch (...) {
      return std::current_exception();
    }
  }

  LoadOptions watching_;
  nb::handle check_stop_;
  std::stop_source stop_;
  Clock::time_point next_report_;

  std::mutex mutex_;  ///< Guards the two fields that follow the condition.
  std::condition_variable changed_;
  const std::function<void()>* pending_ = nullptr;
  bool finished_ = false;
};

}  // namespace loadstone::python
