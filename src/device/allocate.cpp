#include "device/allocate.h"

#include <algorithm>
#include <array>
#include <limits>
#include <memory>
#include <new>

#include "core/align.h"
#include "core/messages.h"
#include "device/accelerator.h"
#include "device/blocks.h"
#include "io/system/system.h"
#include "loadstone/tensor.h"

namespace loadstone {
namespace device {
namespace {

/// Less than this is not worth a mapping of its own.
constexpr std::uint64_t kHeapBytes = 128 * kKiB;
/// Less than this is not worth asking the system what it has left.
constexpr std::uint64_t kUncheckedBytes = 64 * kMiB;

/// So that an empty tensor has an address too, which other libraries expect.
alignas(kTensorAlignment) constexpr std::byte kNothing{};

class HeapBlock {
 public:
  explicit HeapBlock(std::size_t size)
      : data_(::operator new(size, kAlignment)), counted_(MemoryKind::Owned, size) {}
  HeapBlock(const HeapBlock&) = delete;
  HeapBlock& operator=(const HeapBlock&) = delete;
  ~HeapBlock() { ::operator delete(data_, kAlignment); }

  void* data() const noexcept { return data_; }

 private:
  static constexpr std::align_val_t kAlignment{kTensorAlignment};

  void* data_;
  CountedBytes counted_;
};

void require_host_room(std::uint64_t needed) {
  const std::uint64_t available = io::system::available_memory().value_or(needed);
  if (needed <= available) return;
  fail(ErrorCode::OutOfMemory,
       "the tensors need {} bytes of memory, and {} are available; load fewer, stream them, "
       "map them if they are stored as wanted, or choose a smaller dtype",
       grouped(needed), grouped(available));
}

void require_device_room(std::uint64_t needed, const Accelerator& holder, Device device) {
  const std::uint64_t available = holder.free_bytes();
  if (needed <= available) return;
  fail(ErrorCode::OutOfMemory,
       "the tensors need {} bytes of memory on {}, and {} are free; stream or shard them, or "
       "choose a smaller dtype; set memory_limit to try all the same",
       grouped(needed), to_string(device), grouped(available));
}

std::vector<Buffer> allocate_on(const Accelerator& holder, std::span<const Piece> pieces) {
  std::vector<std::uint64_t> sizes(pieces.size());
  std::ranges::transform(pieces, sizes.begin(), &Piece::size);
  return allocate_in_blocks(holder, sizes);
}

std::vector<Buffer> allocate_pieces(std::span<const Piece> pieces, std::uint64_t total,
                                    std::span<std::byte>* for_direct_reads, bool is_page_aligned) {
  if (total >= (is_page_aligned ? 1 : kHeapBytes)) {
    // One fault fills a huge page, so a last one that is partly unused is often worth its waste.
    const std::uint64_t whole_pages = round_up(total, kHugePage);
    const std::uint64_t size = whole_pages - total <= total / 8 ? whole_pages : total;
    io::Pages pages = io::Pages::allocate(size);
    if (for_direct_reads != nullptr && pages.wipe_on_fork())
      *for_direct_reads = {pages.data(), pages.size()};
    return share_out(std::move(pages), pieces, MemoryKind::Owned);
  }
  std::vector<Buffer> buffers;
  for (const Piece& piece : pieces) {
    const auto block = std::make_shared<HeapBlock>(piece.size);
    buffers.emplace_back(block->data(), piece.size, block);
  }
  return buffers;
}

}  // namespace

void require_room(std::uint64_t needed, Device device, std::uint64_t limit) {
  if (limit != 0 && needed > limit) {
    fail(ErrorCode::OutOfMemory, "the tensors need {} bytes of memory, and memory_limit is {}",
         grouped(needed), grouped(limit));
  }
  if (limit != 0 || needed < kUncheckedBytes) return;
  const Accelerator* holder = accelerator(device);
  holder == nullptr ? require_host_room(needed) : require_device_room(needed, *holder, device);
}

std::vector<Buffer> allocate(std::span<const std::uint64_t> sizes, Device device,
                             std::uint64_t limit, std::span<std::byte>* for_direct_reads,
                             bool is_page_aligned) {
  constexpr std::uint64_t kMost = std::numeric_limits<std::int64_t>::max();
  const Accelerator* holder = accelerator(device);
  const std::size_t alignment = is_page_aligned ? io::system::page_size() : kTensorAlignment;
  std::vector<Piece> pieces;
  pieces.reserve(sizes.size());
  std::uint64_t needed = 0;
  std::uint64_t end = 0;
  for (const std::uint64_t size : sizes) {
    if (size != 0) pieces.push_back({end, size});
    needed = std::min(needed + size, kMost);
    end = std::min(round_up(end + size, alignment), kMost);
  }
  require_room(needed, device, limit);

  std::vector<Buffer> filled =
      holder != nullptr ? allocate_on(*holder, pieces)
                        : allocate_pieces(pieces, end, for_direct_reads, is_page_aligned);
  if (filled.size() == sizes.size()) return filled;
  std::vector<Buffer> buffers;
  auto next = filled.begin();
  for (const std::uint64_t size : sizes) {
    buffers.push_back(size == 0 ? Buffer(&kNothing, 0, nullptr, device) : std::move(*next++));
  }
  return buffers;
}

std::vector<Buffer> map(const io::File& file, std::span<const Piece> pieces) {
  // A process may have about 65,000 mappings, and the rest of the program needs some too.
  constexpr std::size_t kMostMappings = 24'000;
  if (regions_alive() >= kMostMappings) return {};

  std::uint64_t start = file.size();
  std::uint64_t end = 0;
  for (const Piece& piece : pieces) {
    start = std::min(start, round_down(piece.offset, io::system::mapping_granularity()));
    end = std::max(end, piece.offset + piece.size);
  }
  io::Descriptor spare;
  const io::system::Handle handle = file.descriptor(spare);
  file.check_unchanged(handle);
  io::Pages pages = io::Pages::map(handle, start, end - start);
  if (pages.size() == 0) return {};

  std::vector<Piece> within(pieces.begin(), pieces.end());
  for (Piece& piece : within) piece.offset -= start;
  return share_out(std::move(pages), within, MemoryKind::Mapped);
}

}  // namespace device

Tensor Tensor::empty(DType dtype, Shape shape, Device device) {
  const std::array sizes{byte_count(dtype, shape)};
  return wrap(std::move(device::allocate(sizes, device).front()), dtype, std::move(shape));
}

}  // namespace loadstone
