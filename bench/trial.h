#pragma once

// A C++ contestant's side of the protocol that harness/trial.py describes.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <exception>
#include <iostream>
#include <map>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>

namespace bench {

/// The command line's `key=value` words.
using Job = std::map<std::string, std::string, std::less<>>;

/// As harness/fingerprint.py defines it.
class Fingerprint {
 public:
  void add(std::span<const std::byte> bytes) {
    std::uint64_t word = 0;
    for (; bytes.size() >= sizeof(word); bytes = bytes.subspan(sizeof(word))) {
      std::memcpy(&word, bytes.data(), sizeof(word));
      add_word(word);
    }
    if (bytes.empty()) return;
    word = 0;
    std::memcpy(&word, bytes.data(), bytes.size());
    add_word(word);
  }

  std::uint64_t value() const { return sum_; }

 private:
  void add_word(std::uint64_t word) {
    sum_ += word * weight_;
    weight_ += 2;
  }

  std::uint64_t sum_ = 0;
  std::uint64_t weight_ = 1;
};

/// Sends one line, and waits until the harness lets the process go on.
template <class Message>
void report_and_wait(const Message& message) {
  std::cout << message << '\n' << std::flush;
  if (std::string line; !std::getline(std::cin, line)) throw std::runtime_error("no harness");
}

/// Times `work`. Its result is freed by the caller, and so outside the timed part.
template <class Work>
auto timed(Work work) {
  report_and_wait("ready");
  const auto start = std::chrono::steady_clock::now();
  auto result = work();
  report_and_wait(std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  return result;
}

/// The whole of `main`. `contestant` calls `timed` once, and returns its result's fingerprint.
inline int run_trial(int argc, char** argv, Fingerprint (*contestant)(const Job&)) {
  try {
    Job job;
    for (const std::string_view word : std::span(argv, argc).subspan(1)) {
      const std::size_t equals = word.find('=');
      job.emplace(word.substr(0, equals), word.substr(equals + 1));
    }
    if (!job.contains("task")) throw std::runtime_error("scripts/bench runs this program");
    std::cout << contestant(job).value() << '\n';
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}

}  // namespace bench
