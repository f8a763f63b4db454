// The floor: the least work in which this machine moves a file's bytes to memory or back. It parses
// nothing, checks nothing and frees nothing, and uses no code of Loadstone's. Built for this CPU.

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef __F16C__
#include <immintrin.h>
#endif

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <future>
#include <memory>
#include <span>
#include <string>
#include <system_error>
#include <vector>

#include "trial.h"

namespace bench {
namespace {

using Bytes = std::span<std::byte>;

constexpr std::size_t kBlockBytes = 4096;  // What O_DIRECT aligns to.
constexpr std::size_t kHugePageBytes = 2 << 20;
constexpr std::size_t kShareBytes = 4 << 20;        // A thread takes this much at a time.
constexpr std::size_t kCacheTileBytes = 256 << 10;  // Converted while it is in the L2 cache.
constexpr int kDirectRequests = 16;                 // In flight at once.

void check(bool succeeded, const std::string& call) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), call);
}

std::size_t round_up(std::size_t size, std::size_t unit) { return (size + unit - 1) / unit * unit; }

int cpu_count() {
  cpu_set_t cpus;
  check(sched_getaffinity(0, sizeof(cpus), &cpus) == 0, "sched_getaffinity");
  return CPU_COUNT(&cpus);
}

struct File {
  File(const std::string& path, int flags) : descriptor(open(path.c_str(), flags, 0644)) {
    check(descriptor >= 0, path);
    size = std::filesystem::file_size(path);
  }

  /// Asks for whole blocks, so `to` has room up to the next one.
  void read(std::size_t offset, std::size_t count, void* to) const {
    const ssize_t moved = pread(descriptor, to, round_up(count, kBlockBytes), offset);
    check(moved >= static_cast<ssize_t>(count), "pread");
  }

  int descriptor;
  std::size_t size = 0;
};

/// Untouched, and followed by spare room up to the end of a huge page.
Bytes allocate_huge(std::size_t size) {
  const std::size_t whole = round_up(size, kHugePageBytes);
  std::size_t room = whole + kHugePageBytes;
  void* start = mmap(nullptr, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  check(start != MAP_FAILED, "mmap");
  std::align(kHugePageBytes, whole, start, room);
  madvise(start, whole, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(start), size};
}

/// Calls `work(offset, count)` for every share of `size` bytes, on `threads` threads.
template <class Work>
void share_out(std::size_t size, int threads, Work work) {
  std::atomic<std::size_t> taken = 0;
  const auto take_shares = [&] {
    for (std::size_t offset = taken.fetch_add(kShareBytes); offset < size;
         offset = taken.fetch_add(kShareBytes)) {
      work(offset, std::min(kShareBytes, size - offset));
    }
  };
  std::vector<std::future<void>> workers(threads);
  for (auto& worker : workers) worker = std::async(std::launch::async, take_shares);
  for (auto& worker : workers) worker.get();
}

Bytes read_whole(const File& file, int threads) {
  const Bytes memory = allocate_huge(file.size);
  share_out(file.size, threads, [&](std::size_t offset, std::size_t count) {
    file.read(offset, count, &memory[offset]);
  });
  return memory;
}

float widen(std::uint16_t bf16) { return std::bit_cast<float>(std::uint32_t{bf16} << 16U); }

void convert(std::span<const std::uint16_t> bf16, float* out) {
  std::ranges::transform(bf16, out, widen);
}

/// To F16. May write up to seven values too many.
void convert(std::span<const std::uint16_t> bf16, std::uint16_t* out) {
#ifdef __F16C__
  for (std::size_t i = 0; i < bf16.size(); i += 8) {
    const __m128i eight = _mm_load_si128(reinterpret_cast<const __m128i*>(&bf16[i]));
    const __m256 wide = _mm256_castsi256_ps(_mm256_set_m128i(_mm_unpackhi_epi16(__m128i{}, eight),
                                                             _mm_unpacklo_epi16(__m128i{}, eight)));
    _mm_store_si128(reinterpret_cast<__m128i*>(out + i),
                    _mm256_cvtps_ph(wide, _MM_FROUND_TO_NEAREST_INT));
  }
#else
  std::ranges::transform(bf16, out, [](std::uint16_t value) {
    return std::bit_cast<std::uint16_t>(static_cast<_Float16>(widen(value)));
  });
#endif
}

/// Treats the whole file, header too, as BF16. Each thread reads `tile_bytes` at a time.
template <class Value>
Bytes read_converted(const File& file, int threads, std::size_t tile_bytes) {
  const Bytes memory = allocate_huge(file.size / 2 * sizeof(Value));
  share_out(file.size, threads, [&](std::size_t offset, std::size_t count) {
    thread_local const Bytes tile = allocate_huge(tile_bytes);
    for (std::size_t done = 0; done < count; done += tile_bytes) {
      const std::size_t bytes = std::min(tile_bytes, count - done);
      file.read(offset + done, bytes, tile.data());
      convert({reinterpret_cast<const std::uint16_t*>(tile.data()), bytes / 2},
              reinterpret_cast<Value*>(memory.data()) + (offset + done) / 2);
    }
  });
  return memory;
}

Bytes load(const Job& job) {
  const bool direct = job.contains("uncached");
  const File file(job.at("input"), O_RDONLY | (direct ? O_DIRECT : 0));
  const int threads = direct ? kDirectRequests : cpu_count();
  if (!job.contains("dtype")) return read_whole(file, threads);
  const std::size_t tile_bytes = direct ? kHugePageBytes : kCacheTileBytes;
  return job.at("dtype") == "float32" ? read_converted<float>(file, threads, tile_bytes)
                                      : read_converted<std::uint16_t>(file, threads, tile_bytes);
}

void save(const Job& job, Bytes bytes) {
  const bool durable = job.contains("sync");
  const File file(job.at("output"), O_WRONLY | O_CREAT | O_EXCL | (durable ? O_DIRECT : 0));
  const std::size_t padded = round_up(bytes.size(), kBlockBytes);
  check(fallocate(file.descriptor, 0, 0, padded) == 0, "fallocate");
  share_out(padded, durable ? kDirectRequests : cpu_count(),
            [&](std::size_t offset, std::size_t count) {
              const ssize_t moved = pwrite(file.descriptor, &bytes[offset], count, offset);
              check(moved == static_cast<ssize_t>(count), "pwrite");
            });
  check(ftruncate(file.descriptor, bytes.size()) == 0, "ftruncate");
  if (durable) check(fsync(file.descriptor) == 0, "fsync");
}

/// Of the tensors within a loaded file. The benchmark's files hold them in name order.
Fingerprint fingerprint(const File& file, Bytes loaded) {
  std::array<std::uint64_t, kBlockBytes / 8> first_block{};
  file.read(0, kBlockBytes, first_block.data());
  const std::size_t header_bytes = 8 + first_block[0];
  Fingerprint tensors;
  tensors.add(loaded.subspan(header_bytes * (loaded.size() / file.size)));
  return tensors;
}

Fingerprint contestant(const Job& job) {
  const File input(job.at("input"), O_RDONLY);
  if (job.at("task") == "load") return fingerprint(input, timed([&] { return load(job); }));
  const Bytes bytes = read_whole(input, cpu_count());
  timed([&] {
    save(job, bytes);
    return true;
  });
  return {};
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { return bench::run_trial(argc, argv, bench::contestant); }
