#include <algorithm>
#include <memory>
#include <span>
#include <stdexcept>

#include "engine/steps/steps.h"
#include "io/remote_source.h"

namespace loadstone::engine {
namespace {

using kernels::CopyAxis;

/// Reads strided pieces of a source. Pieces that lie close together come in one read.
class Gather {
 public:
  Gather(const Source& source, std::vector<CopyAxis> axes, std::int64_t unit, Worker& worker)
      : source_(source),
        axes_(std::move(axes)),
        unit_(unit),
        longest_read_(io::RemoteSource::of(source) != nullptr ? kHugePage : kCacheTileBytes),
        worker_(worker),
        scratch_(worker) {
    while (!axes_.empty() && axes_.back().in_stride == unit_) {
      unit_ *= axes_.back().count;
      axes_.pop_back();
    }
    reach_.assign(axes_.size() + 1, unit_);
    for (std::size_t axis = axes_.size(); axis-- > 0;) {
      reach_[axis] = reach_[axis + 1] + (axes_[axis].count - 1) * axes_[axis].in_stride;
    }
    auto cheap_gap = static_cast<std::int64_t>(worker.reader.cheap_gap(source));
    if (worker.gaps_are_foreign && worker.reader.is_cached_file(source)) {
      cheap_gap = kCachedForeignGap;
    } else if (worker.gaps_are_foreign) {
      cheap_gap = kForeignGap;
      longest_read_ =
          std::max(longest_read_, static_cast<std::int64_t>(worker.reader.window_size() / 2));
    }
    for (merged_from_ = axes_.size(); merged_from_ > 0; --merged_from_) {
      const std::int64_t inner = reach_[merged_from_];
      if (axes_[merged_from_ - 1].in_stride - inner > cheap_gap || inner > longest_read_) break;
    }
  }

  void run(std::size_t axis, std::uint64_t offset, std::byte* out) {
    if (axis == axes_.size()) return read(offset, out, unit_);
    if (axis == merged_from_) return run_merged(offset, out);
    for (std::int64_t i = 0; i < axes_[axis].count; ++i) {
      run(axis + 1, offset + i * axes_[axis].in_stride, out + i * axes_[axis].out_stride);
    }
  }

 private:
  // Other ranks' bytes are read through unless that costs far more than another read.
  static constexpr std::int64_t kCachedForeignGap = 16 * kKiB;
  static constexpr std::int64_t kForeignGap = 256 * kKiB;

  void run_merged(std::uint64_t offset, std::byte* out) {
    const CopyAxis outer = axes_[merged_from_];
    const std::int64_t inner = reach_[merged_from_ + 1];
    const std::int64_t rows_per_read = (longest_read_ - inner) / outer.in_stride + 1;
    std::vector<CopyAxis> axes(axes_.begin() + static_cast<std::ptrdiff_t>(merged_from_),
                               axes_.end());
    for (std::int64_t row = 0; row < outer.count; row += rows_per_read) {
      axes.front().count = std::min(rows_per_read, outer.count - row);
      const std::int64_t size = (axes.front().count - 1) * outer.in_stride + inner;
      std::byte* bytes = scratch_.take(size);
      read(offset + row * outer.in_stride, bytes, size);
      kernels::copy_strided(bytes, out + row * outer.out_stride, axes, unit_);
    }
  }

  void read(std::uint64_t offset, std::byte* out, std::size_t size) {
    worker_.reader.read(source_, offset, {out, size});
  }

  const Source& source_;
  std::vector<CopyAxis> axes_;
  std::int64_t unit_;
  std::vector<std::int64_t> reach_;  // The bytes that the axes from each one on stretch over.
  std::size_t merged_from_ = 0;      // The axes from this one on are read with their gaps.
  std::int64_t longest_read_;
  Worker& worker_;
  Scratch scratch_;
};

}  // namespace

class Stored final : public Step {
 public:
  Stored(std::shared_ptr<const Source> source, std::uint64_t offset, DType dtype, Shape shape,
         Strides strides, bool sequential)
      : Step(dtype, std::move(shape)),
        source_(std::move(source)),
        offset_(offset),
        strides_(std::move(strides)),
        sequential_(sequential) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    const Extent range = locate(box);
    if (range.dense) return worker.reader.read(*source_, range.offset, {out, range.size});
    const Shape counts = shape_of(box);
    auto axes =
        copy_axes(type(), counts,
                  stepped_strides(box, strides_.empty() ? row_major_strides(shape()) : strides_),
                  row_major_strides(counts));
    if (const std::byte* in_place = worker.reader.peek(*source_, range.offset, range.size)) {
      return kernels::copy_strided(in_place, out, axes, type().block_bytes);
    }
    Gather(*source_, std::move(axes), type().block_bytes, worker).run(0, range.offset, out);
  }

  const std::byte* peek(const Box& box, Worker& worker) const override {
    const Extent range = locate(box);
    return range.dense ? worker.reader.peek(*source_, range.offset, range.size) : nullptr;
  }

  std::optional<Extent> extent(const Box& box) const override { return locate(box); }
  bool is_sequential() const override { return sequential_; }
  const Source* source() const noexcept override { return source_.get(); }

 private:
  Extent locate(const Box& box) const {
    std::int64_t first = 0;
    std::int64_t end = 1;
    std::int64_t stride = 1;
    for (std::size_t axis = box.size(); axis-- > 0; stride *= shape()[axis]) {
      if (!strides_.empty()) stride = strides_[axis];
      first += box[axis].start * stride;
      end += box[axis].last() * stride;
    }
    const bool dense = strides_.empty() ? end - first == volume(box) : is_dense(box, strides_);
    return {source_.get(), offset_ + bytes_of(type(), first),
            static_cast<std::uint64_t>(bytes_of(type(), end - first)), dense, dense};
  }

  std::shared_ptr<const Source> source_;
  std::uint64_t offset_;
  Strides strides_;
  bool sequential_;
};

class StoredSteps::Block {
 public:
  explicit Block(std::size_t room) : steps_(std::allocator<Stored>().allocate(room), room) {
    io::prefer_huge_pages(steps_.data(), steps_.size_bytes());
  }
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block() {
    std::ranges::destroy(steps_.first(used_));
    std::allocator<Stored>().deallocate(steps_.data(), steps_.size());
  }

  template <class... Arguments>
  const Step* add(Arguments&&... arguments) {
    if (used_ == steps_.size()) throw std::length_error("StoredSteps is full");
    const Step* step = std::construct_at(&steps_[used_], std::forward<Arguments>(arguments)...);
    ++used_;
    return step;
  }

 private:
  std::span<Stored> steps_;
  std::size_t used_ = 0;
};

StepPtr stored_step(std::shared_ptr<const Source> source, std::uint64_t offset, DType dtype,
                    const Shape& shape, Strides strides, bool sequential) {
  return std::make_shared<Stored>(std::move(source), offset, dtype, step_shape(dtype, shape),
                                  std::move(strides), sequential);
}

StoredSteps::StoredSteps(std::size_t most) : block_(std::make_shared<Block>(most)) {}

StepPtr StoredSteps::add(std::shared_ptr<const Source> source, std::uint64_t offset, DType dtype,
                         const Shape& shape) {
  return {block_, block_->add(std::move(source), offset, dtype, step_shape(dtype, shape), Strides{},
                              false)};
}

}  // namespace loadstone::engine
