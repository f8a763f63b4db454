#include "formats/budget.h"

#include <algorithm>

#include "core/align.h"
#include "core/messages.h"
#include "formats/byte_reader.h"
#include "loadstone/options.h"

namespace loadstone::formats {
namespace {

/// Real files take under 25 bytes for each of their own, and a real small one far less than the
/// floor. The floor is spent in a fraction of a second.
constexpr std::uint64_t kFloorBytes = 64 * kMiB;
constexpr std::uint64_t kBytesPerFileByte = 32;

std::uint64_t ceiling_for(std::uint64_t file_size, std::uint64_t limit) {
  constexpr std::uint64_t kDefault = Limits{}.metadata_bytes;
  if (limit < kDefault) return limit;
  const std::uint64_t by_size = saturated(file_size, kBytesPerFileByte, kFloorBytes);
  return limit == kDefault ? by_size : std::max(limit, by_size);
}

}  // namespace

Budget::Budget(std::string file, std::uint64_t file_size, std::string_view what,
               std::uint64_t limit)
    : file_(std::move(file)),
      file_size_(file_size),
      what_(what),
      limit_(limit),
      ceiling_(ceiling_for(file_size, limit)),
      allowed_(std::min(limit, ceiling_)) {}

void Budget::allow_for_file(std::uint64_t size) noexcept {
  file_size_ = saturated(size, 1, file_size_);
  ceiling_ = ceiling_for(file_size_, limit_);
  allowed_ = std::max(allowed_, std::min(limit_, ceiling_));
}

void Budget::refuse(std::uint64_t count, std::uint64_t each) const {
  check_limit(file_, fmt::format("the memory for {}, in bytes,", what_),
              saturated(count, each, spent_), limit_, "metadata_bytes");
  fail(
      ErrorCode::LimitExceeded,
      "{}: the memory for {} is above {} bytes, which is what a file of {} bytes gets of the limit "
      "of {} (limits.metadata_bytes)",
      file_, what_, grouped(allowed_), grouped(file_size_), grouped(limit_));
}

}  // namespace loadstone::formats
