#include "device/region.h"

#include <algorithm>
#include <atomic>
#include <memory>

#include "core/align.h"

namespace loadstone::device {
namespace {

std::atomic<std::size_t> region_count;

/// Counts the users of each huge page. It starts as the one user of all of them.
class Region {
 public:
  explicit Region(io::Pages pages)
      : lead_(reinterpret_cast<std::uintptr_t>(pages.data()) % kHugePage),
        users_(divide_up(lead_ + pages.size(), kHugePage)),
        pages_(std::move(pages)) {
    pages_.release_in_parts();
    retain(all());
    ++region_count;
  }
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region() { --region_count; }

  Piece all() const noexcept { return {0, pages_.size()}; }
  std::byte* data() const noexcept { return pages_.data(); }

  void retain(Piece piece) noexcept {
    for (std::size_t page = first_page(piece); page < end_page(piece); ++page) ++users_[page];
  }

  void release(Piece piece) noexcept {
    std::size_t unused_from = first_page(piece);
    for (std::size_t page = unused_from; page < end_page(piece); ++page) {
      if (--users_[page] == 0) continue;
      unmap(unused_from, page);
      unused_from = page + 1;
    }
    unmap(unused_from, end_page(piece));
  }

 private:
  std::size_t first_page(Piece piece) const noexcept { return (lead_ + piece.offset) / kHugePage; }
  std::size_t end_page(Piece piece) const noexcept {
    return divide_up(lead_ + piece.offset + piece.size, kHugePage);
  }

  void unmap(std::size_t first, std::size_t end) const noexcept {
    if (first == end) return;
    const std::size_t from = std::max(first * kHugePage, lead_) - lead_;
    const std::size_t to = std::min(end * kHugePage - lead_, pages_.size());
    io::system::release_pages({data() + from, to - from});
  }

  std::size_t lead_;  // From the start of the first huge page to the region.
  std::vector<std::atomic<std::uint32_t>> users_;
  io::Pages pages_;
};

/// The owner of one buffer.
class Share {
 public:
  Share(std::shared_ptr<Region> region, Piece piece, MemoryKind kind) noexcept
      : region_(std::move(region)), piece_(piece), counted_(kind, piece.size) {
    region_->retain(piece_);
  }
  Share(const Share&) = delete;
  Share& operator=(const Share&) = delete;
  ~Share() { region_->release(piece_); }

 private:
  std::shared_ptr<Region> region_;
  Piece piece_;
  CountedBytes counted_;
};

}  // namespace

std::vector<Buffer> share_out(io::Pages pages, std::span<const Piece> pieces, MemoryKind kind) {
  const auto region = std::make_shared<Region>(std::move(pages));
  const auto let_go = [](Region* held) { held->release(held->all()); };
  const std::unique_ptr<Region, decltype(let_go)> first_user(region.get());

  std::vector<Buffer> buffers;
  io::reserve_in_huge_pages(buffers, pieces.size());
  for (const Piece& piece : pieces) {
    buffers.emplace_back(region->data() + piece.offset, piece.size,
                         std::make_shared<Share>(region, piece, kind));
  }
  return buffers;
}

std::size_t regions_alive() noexcept { return region_count; }

}  // namespace loadstone::device
