// Loadstone as a contestant, through its public API. Opening the file is part of every timing.

#include <loadstone/loadstone.h>

#include <algorithm>
#include <cstddef>
#include <stdexcept>
#include <string>
#include <vector>

#include "trial.h"

namespace ls = loadstone;

namespace bench {
namespace {

constexpr std::size_t kPageBytes = 4096;

Fingerprint fingerprint(const ls::TensorMap& tensors) {
  Fingerprint all;
  for (const auto& [name, tensor] : tensors) all.add({tensor.data(), tensor.bytes()});
  return all;
}

Fingerprint time_load(const Job& job) {
  ls::LoadOptions options;
  if (job.contains("dtype")) options.dtype = ls::parse_dtype(job.at("dtype"));
  if (job.contains("io")) options.io = ls::parse_io_mode(job.at("io"));
  if (job.contains("bind")) {
    const auto load = [&] { return ls::models::load_decoder(job.at("folder"), options); };
    return fingerprint(timed(load).tensors());
  }
  return fingerprint(timed([&] { return ls::load(job.at("input"), options); }));
}

void touch_every_page(const ls::Tensor& tensor) {
  const volatile std::byte* bytes = tensor.data();
  for (std::size_t at = 0, size = tensor.bytes(); at < size; at += kPageBytes) {
    [[maybe_unused]] const std::byte read = bytes[at];
  }
}

Fingerprint time_map(const Job& job) {
  return fingerprint(timed([&] {
    ls::TensorMap tensors = ls::load(job.at("input"), {.io = ls::IoMode::Map});
    for (const auto& [name, tensor] : tensors) touch_every_page(tensor);
    return tensors;
  }));
}

Fingerprint time_names(const Job& job) {
  std::vector<std::string> names = timed([&] { return ls::open(job.at("input")).names(); });
  std::ranges::sort(names);
  Fingerprint all;
  for (const std::string& name : names) all.add(std::as_bytes(std::span(name)));
  return all;
}

Fingerprint time_save(const Job& job) {
  const ls::TensorMap tensors = ls::load(job.at("input"), {.io = ls::IoMode::Read});
  timed([&] {
    ls::save(job.at("output"), tensors,
             {.sync = job.contains("sync"), .compress = job.contains("compress")});
    return true;
  });
  return {};
}

Fingerprint contestant(const Job& job) {
  const std::string& task = job.at("task");
  if (task == "load") return time_load(job);
  if (task == "map") return time_map(job);
  if (task == "names") return time_names(job);
  if (task == "save") return time_save(job);
  throw std::invalid_argument("unknown task: " + task);
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { return bench::run_trial(argc, argv, bench::contestant); }
