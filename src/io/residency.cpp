#include "io/residency.h"

#include <sys/mman.h>
#include <sys/uio.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <optional>
#include <random>

#include "core/align.h"
#include "io/pages.h"

namespace loadstone::io {
namespace {

constexpr std::uint64_t kSmallestPart = 8 * kMiB;
constexpr std::uint64_t kMostParts = 64;

/// Works through an overlay and on FUSE too, and reads nothing.
std::optional<bool> is_cached_by_mincore(int fd, std::uint64_t offset) {
  const std::size_t page = Pages::page_size();
  void* mapped =
      mmap(nullptr, page, PROT_NONE, MAP_PRIVATE, fd, static_cast<off_t>(round_down(offset, page)));
  if (mapped == MAP_FAILED) return std::nullopt;
  unsigned char state = 0;
  const bool has_answered = mincore(mapped, page, &state) == 0;
  munmap(mapped, page);
  return has_answered ? std::optional((state & 1U) != 0) : std::nullopt;
}

/// Works on any user's file, if its file system allows. A miss makes the kernel fetch the page.
std::optional<bool> is_cached_by_reading([[maybe_unused]] int fd,
                                         [[maybe_unused]] std::uint64_t offset) {
#ifdef RWF_NOWAIT
  std::byte byte{};
  const iovec into{&byte, 1};
  if (preadv2(fd, &into, 1, static_cast<off_t>(offset), RWF_NOWAIT) >= 0) return true;
  if (errno == EAGAIN) return false;
#endif
  return std::nullopt;
}

}  // namespace

Residency::Residency(const File& file, std::uint64_t begin, std::uint64_t end)
    : begin_(begin), part_bytes_(std::max(kSmallestPart, divide_up(end - begin, kMostParts))) {
  Descriptor spare;
  const int fd = file.descriptor(spare);
  // Of a file that the process may not write, mincore calls every page cached, even past the end.
  const bool trusts_mincore = is_cached_by_mincore(fd, file.size() + 1024 * kMiB) == false;
  is_cached_ = trusts_mincore ? is_cached_by_mincore : is_cached_by_reading;
  // The pages differ from load to load, since asking may cache them.
  std::minstd_rand random(std::chrono::steady_clock::now().time_since_epoch().count());
  for (std::uint64_t part = begin; part < end; part += part_bytes_) {
    // Reading a header, or the part before, caches the start of a part too.
    const std::uint64_t size = std::min(part_bytes_, end - part);
    const std::optional<bool> cached =
        is_cached_(fd, part + size / 2 + random() % (size - size / 2));
    if (!cached) {
      absent_.clear();
      return;
    }
    absent_.push_back(!*cached);
  }
}

bool Residency::is_absent(std::uint64_t offset) const noexcept {
  const std::uint64_t part = (offset - begin_) / part_bytes_;
  return offset >= begin_ && part < absent_.size() && absent_[part];
}

double Residency::absent_share() const noexcept {
  if (!is_known()) return 0;
  return static_cast<double>(std::count(absent_.begin(), absent_.end(), true)) /
         static_cast<double>(absent_.size());
}

}  // namespace loadstone::io
