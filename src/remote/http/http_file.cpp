#include "remote/http/http_file.h"

#include <algorithm>
#include <cstring>

#include "core/align.h"
#include "remote/http/overlap.h"

namespace loadstone::remote {
namespace {

constexpr std::size_t kStartBytes = 64 * kKiB;
constexpr std::uint64_t kMostExpectedBytes = 32 * kMiB;

}  // namespace

HttpFile::HttpFile(std::unique_ptr<Resource> resource) : resource_(std::move(resource)) {
  std::vector<std::byte> start(kStartBytes);
  if (const std::optional<std::size_t> count = resource_->fetch_range(0, start)) {
    start.resize(*count);
    held_.emplace(0, std::move(start));
  } else {
    is_spooled_ = true;
    if (!resource_->size()) spool_ = resource_->fetch_start(UINT64_MAX);
  }
  size_ = resource_->size().value_or(0);
}

HttpFile::~HttpFile() { resource_->client().read_ahead().forget(*this); }

void HttpFile::read(std::uint64_t offset, std::span<std::byte> out) const {
  const std::size_t held = read_held(offset, out);
  offset += held;
  out = out.subspan(held);
  if (out.empty()) return;
  if (out.size() > ReadAhead::kLargestRead || is_spooled_) return fetch(offset, out);
  resource_->client().read_ahead().read(
      *this, offset, out, [this](std::uint64_t at, std::span<std::byte> to) { fetch(at, to); });
}

std::size_t HttpFile::read_held(std::uint64_t offset, std::span<std::byte> out) const {
  const std::lock_guard lock(held_mutex_);
  auto block = held_.upper_bound(offset);
  if (block == held_.begin()) return 0;
  const auto& [start, bytes] = *--block;
  if (offset - start >= bytes.size()) return 0;
  const std::size_t count = std::min<std::uint64_t>(out.size(), bytes.size() - (offset - start));
  std::copy_n(bytes.data() + (offset - start), count, out.data());
  return count;
}

void HttpFile::fetch(std::uint64_t offset, std::span<std::byte> out) const {
  if (!is_spooled_ && resource_->fetch_range(offset, out)) return;
  is_spooled_ = true;
  read_spooled(offset, out);
}

// Each time it starts again from the first byte, so it goes far beyond what is asked.
void HttpFile::read_spooled(std::uint64_t offset, std::span<std::byte> out) const {
  const auto lock = lock_stoppably(spool_mutex_);
  if (const std::uint64_t end = offset + out.size(); end > spool_.size()) {
    spool_ = std::string();
    spool_ = resource_->fetch_start(end > kMiB ? size_ : kStartBytes + 8 * end);
  }
  std::memcpy(out.data(), spool_.data() + offset, out.size());
}

void HttpFile::expect(std::span<const io::ByteRange> ranges) const {
  if (is_spooled_) return;
  std::vector<io::ByteRange> sorted(ranges.begin(), ranges.end());
  std::ranges::sort(sorted, {}, &io::ByteRange::offset);
  std::vector<io::ByteRange> wanted;
  std::uint64_t total = 0;
  for (const io::ByteRange& range : sorted) {
    if (range.offset >= size_ || total > kMostExpectedBytes) break;
    const std::uint64_t end = range.offset + std::min(range.size, size_ - range.offset);
    if (wanted.empty() || range.offset > wanted.back().end() + 4 * kKiB ||
        wanted.back().size > kMiB) {
      wanted.push_back({range.offset, 0});
    }
    const std::uint64_t more = std::max(end, wanted.back().end()) - wanted.back().end();
    wanted.back().size += more;
    total += more;
  }
  overlap(wanted.size(), [&](std::size_t i) {
    std::vector<std::byte> bytes(wanted[i].size);
    const std::size_t held = read_held(wanted[i].offset, bytes);
    if (held == bytes.size()) return;
    fetch(wanted[i].offset + held, std::span(bytes).subspan(held));
    const std::lock_guard lock(held_mutex_);
    held_[wanted[i].offset] = std::move(bytes);
  });
}

}  // namespace loadstone::remote
