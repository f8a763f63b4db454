#include "core/memory_counters.h"

#include <atomic>

#include "loadstone/memory.h"

namespace loadstone {
namespace {

std::atomic<std::uint64_t> active_bytes;
std::atomic<std::uint64_t> mapped_bytes;
std::atomic<std::uint64_t> peak_bytes;

}  // namespace

CountedBytes::CountedBytes(MemoryKind kind, std::uint64_t bytes) noexcept
    : kind_(kind), bytes_(bytes) {
  if (kind == MemoryKind::Mapped) {
    mapped_bytes += bytes;
    return;
  }
  const std::uint64_t now = active_bytes += bytes;
  std::uint64_t peak = peak_bytes;
  while (peak < now && !peak_bytes.compare_exchange_weak(peak, now)) {
  }
}

CountedBytes::~CountedBytes() {
  (kind_ == MemoryKind::Mapped ? mapped_bytes : active_bytes) -= bytes_;
}

MemoryStats memory() noexcept { return {active_bytes, mapped_bytes, peak_bytes}; }

void reset_peak() noexcept { peak_bytes = active_bytes.load(); }

}  // namespace loadstone
