#include "device/blocks.h"

#include <memory>
#include <utility>

#include "core/align.h"
#include "core/memory_counters.h"

namespace loadstone::device {
namespace {

/// What `cudaMalloc` promises, and kernels count on.
constexpr std::uint64_t kDeviceAlignment = 256;
constexpr std::uint64_t kDevicePage = 2 * kMiB;
constexpr std::uint64_t kSmallBuffer = 64 * kKiB;
constexpr std::uint64_t kLargestSharedBlock = 64 * kMiB;

/// The owner of one buffer.
struct BlockShare {
  BlockShare(Buffer shared, std::uint64_t size)
      : block(std::move(shared)), counted(MemoryKind::Owned, size) {}

  Buffer block;
  CountedBytes counted;
};

/// Gathers buffers until they fill a block well, and then allocates it.
class BlockPacker {
 public:
  BlockPacker(const Accelerator& holder, std::uint64_t largest, std::vector<Buffer>& buffers)
      : holder_(holder), largest_(largest), buffers_(buffers) {}

  void add(std::size_t index, std::uint64_t size) {
    if (round_up(end_, kDeviceAlignment) + size > largest_) allocate();
    members_.push_back({index, round_up(end_, kDeviceAlignment), size});
    end_ = members_.back().offset + size;
    if (round_up(end_, kDevicePage) - end_ <= end_ / 64) allocate();
  }

  void allocate() {
    if (members_.empty()) return;
    const Buffer block = holder_.allocate(std::exchange(end_, 0));
    for (const auto& [index, offset, size] : std::exchange(members_, {})) {
      buffers_[index] = {block.data() + offset, size, std::make_shared<BlockShare>(block, size),
                         block.device()};
    }
  }

 private:
  struct Member {
    std::size_t index;
    std::uint64_t offset;
    std::uint64_t size;
  };

  const Accelerator& holder_;
  std::uint64_t largest_;
  std::vector<Buffer>& buffers_;
  std::vector<Member> members_;
  std::uint64_t end_ = 0;
};

}  // namespace

std::vector<Buffer> allocate_in_blocks(const Accelerator& holder,
                                       std::span<const std::uint64_t> sizes) {
  std::vector<Buffer> buffers(sizes.size());
  // Apart, so that a norm that is kept does not hold the matrix beside it.
  BlockPacker small(holder, kDevicePage, buffers);
  BlockPacker large(holder, kLargestSharedBlock, buffers);
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    (sizes[i] < kSmallBuffer ? small : large).add(i, sizes[i]);
  }
  small.allocate();
  large.allocate();
  return buffers;
}

}  // namespace loadstone::device
