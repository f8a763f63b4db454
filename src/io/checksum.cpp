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
  for (auto gap = gaps_.upper_bound(offset); gap != gaps_.end() && gap->second < end;) {
    const auto [gap_end, gap_start] = *gap;
    unseen.emplace_back(std::max(gap_start, offset), std::min(gap_end, end));
    gap = gaps_.erase(gap);
    if (gap_start < offset) gaps_.emplace(offset, gap_start);
    if (gap_end > end) gaps_.emplace(gap_end, end);
  }
  ++adding_;
  lock.unlock();

  uLong sum = 0;
  for (const auto& [from, to] : unseen) {
    sum ^= crc32_combine(crc32(0, bytes.subspan(from - offset, to - from)), 0,
                         static_cast<z_off_t>(end_ - to));
  }
  lock.lock();
  sum_ ^= static_cast<std::uint32_t>(sum);
  if (--adding_ != 0 || !gaps_.empty()) return;
  if (sum_ != expected_) fail_checksum(place_, sum_, expected_);
  passed_ = true;
}

}  // namespace loadstone::io
