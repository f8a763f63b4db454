#include "io/checksum.h"

#include <libdeflate.h>
#include <zlib.h>

#include <algorithm>
#include <vector>

#include "core/messages.h"

namespace loadstone::io {

std::uint32_t crc32(std::uint32_t before, std::span<const std::byte> bytes) noexcept {
  if (bytes.empty()) return before;
  return libdeflate_crc32(before, bytes.data(), bytes.size());  // Several times as fast as zlib's.
}

std::uint32_t joined_crc(std::uint32_t first, std::uint32_t second, std::uint64_t second_size) {
  return static_cast<std::uint32_t>(
      crc32_combine(first, second, static_cast<z_off_t>(second_size)));
}

void fail_checksum(const std::string& place, std::uint32_t found, std::uint32_t expected) {
  fail(ErrorCode::Malformed,
       "{}: damaged: its CRC is {:08x}, and should be {:08x}; download it again", place, found,
       expected);
}

// The whole's CRC is the XOR of its pieces' CRCs, each shifted by the bytes that follow it.
void Checksum::add(std::uint64_t offset, std::span<const std::byte> bytes) {
  if (passed_) return;
  const std::uint64_t end = offset + bytes.size();
  std::vector<std::pair<std::uint64_t, std::uint64_t>> unseen;
  std::unique_lock lock(mutex_);
  const auto first = gaps_.upper_bound(offset);
  for (auto gap = first; gap != gaps_.end() && gap->second < end; ++gap) {
    unseen.emplace_back(std::max(gap->second, offset), std::min(gap->first, end));
  }
  if (!unseen.empty()) {
    // The last step that can throw, so that no bytes count as seen and are then not summed.
    if (first->second < offset) gaps_.emplace(offset, first->second);
    const auto rest = gaps_.erase(first, gaps_.upper_bound(end));
    if (rest != gaps_.end()) rest->second = std::max(rest->second, end);
  }
  ++adding_;
  lock.unlock();

  std::uint32_t sum = 0;
  for (const auto& [from, to] : unseen) {
    sum ^= joined_crc(crc32(0, bytes.subspan(from - offset, to - from)), 0, end_ - to);
  }
  lock.lock();
  sum_ ^= sum;
  if (--adding_ != 0 || !gaps_.empty()) return;
  if (sum_ != expected_) fail_checksum(place_, sum_, expected_);
  passed_ = true;
}

}  // namespace loadstone::io
