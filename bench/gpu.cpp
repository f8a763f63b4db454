// The C++ contestants of the GPU benchmark: the two floors, and a load through the public API.

#include <loadstone/loadstone.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <stdexcept>
#include <thread>
#include <vector>

#include "core/align.h"
#include "device/cuda/driver.h"
#include "io/descriptor.h"
#include "io/pages.h"
#include "io/system/system.h"
#include "trial.h"

namespace ls = loadstone;
namespace cuda = ls::device::cuda;

namespace bench {
namespace {

/// Starts CUDA, which is no part of a load, and gives the device's context.
CUcontext open_device(ls::Device device) {
  ls::Tensor::empty(ls::DType::U8, {1}, device);
  CUcontext context = nullptr;
  cuda::check(cuda::driver().cuDevicePrimaryCtxRetain(&context, device.index), "open the device");
  return context;
}

/// As many bytes as the file has, in large copies between buffers that exist already.
Fingerprint time_link(const Job& job) {
  constexpr std::size_t kCopyBytes = 128 * ls::kMiB;
  const ls::Device device = ls::parse_device(job.at("device"));
  const cuda::InContext current(open_device(device));
  const ls::Tensor target = ls::Tensor::empty(ls::DType::U8, {kCopyBytes}, device);
  const ls::io::Pages source = ls::io::Pages::allocate(kCopyBytes);
  std::fill_n(source.data(), kCopyBytes, std::byte{1});
  cuda::check(
      cuda::driver().cuMemHostRegister(source.data(), kCopyBytes, CU_MEMHOSTREGISTER_PORTABLE),
      "pin host memory");
  const auto copy = [&](std::uint64_t size) {
    for (std::uint64_t done = 0; done < size; done += kCopyBytes) {
      cuda::check(cuda::driver().cuMemcpyHtoDAsync(cuda::address_of(target.data()), source.data(),
                                                   std::min(kCopyBytes, size - done), nullptr),
                  "copy to the device");
    }
    cuda::check(cuda::driver().cuCtxSynchronize(), "finish a copy");
    return true;
  };
  copy(kCopyBytes);
  timed([&] { return copy(std::filesystem::file_size(job.at("input"))); });
  return {};
}

/// Every CPU reads pieces of the file into one buffer of its own, which exists already.
Fingerprint time_page_cache(const Job& job) {
  constexpr std::size_t kReadBytes = 2 * ls::kMiB;
  const unsigned cpus = ls::io::system::usable_cpus();
  const ls::io::Pages buffers = ls::io::Pages::allocate(cpus * kReadBytes);
  std::fill_n(buffers.data(), buffers.size(), std::byte{1});
  const ls::io::Descriptor file(job.at("input"), ls::io::system::OpenFor::Reading);
  std::atomic<std::uint64_t> next = 0;
  std::atomic<std::uint64_t> total = 0;
  const auto read_pieces = [&](std::byte* buffer) {
    for (std::int64_t got = 0;
         (got = ls::io::system::read_at(file.get(), next.fetch_add(kReadBytes),
                                        {buffer, kReadBytes})) > 0;) {
      total += got;
    }
  };
  timed([&] {
    std::vector<std::jthread> threads(cpus);
    for (unsigned i = 0; i < cpus; ++i) {
      threads[i] = std::jthread(read_pieces, buffers.data() + i * kReadBytes);
    }
    return true;
  });
  if (total != std::filesystem::file_size(job.at("input"))) {
    throw std::runtime_error("the file was not read whole");
  }
  return {};
}

Fingerprint time_load(const Job& job) {
  ls::LoadOptions options{.device = ls::parse_device(job.at("device"))};
  if (job.contains("dtype")) options.dtype = ls::parse_dtype(job.at("dtype"));
  open_device(options.device);
  const ls::TensorMap tensors = timed([&] { return ls::load(job.at("input"), options); });
  Fingerprint all;
  for (const ls::Chunk& chunk : ls::open(tensors).chunks()) all.add(chunk.bytes);
  return all;
}

Fingerprint contestant(const Job& job) {
  const std::string& task = job.at("task");
  if (task == "link") return time_link(job);
  if (task == "page-cache") return time_page_cache(job);
  if (task == "load") return time_load(job);
  throw std::invalid_argument("unknown task: " + task);
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { return bench::run_trial(argc, argv, bench::contestant); }
