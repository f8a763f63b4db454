#include "io/residency.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <random>

#include "core/align.h"

namespace loadstone::io {
namespace {

constexpr std::uint64_t kSmallestPart = 8 * kMiB;
constexpr std::uint64_t kMostParts = 64;

}  // namespace

Residency::Residency(const File& file, std::uint64_t begin, std::uint64_t end)
    : begin_(begin), part_bytes_(std::max(kSmallestPart, divide_up(end - begin, kMostParts))) {
  Descriptor spare;
  const system::Handle handle = file.descriptor(spare);
  is_cached_ = system::cache_probe_for(handle, file.size());
  // The pages differ from load to load, since asking may cache them.
  std::minstd_rand random(
      static_cast<std::uint32_t>(std::chrono::steady_clock::now().time_since_epoch().count()));
  for (std::uint64_t part = begin; part < end; part += part_bytes_) {
    // Reading a header, or the part before, caches the start of a part too.
    const std::uint64_t size = std::min(part_bytes_, end - part);
    const std::optional<bool> cached =
        is_cached_(handle, part + size / 2 + random() % (size - size / 2));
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
