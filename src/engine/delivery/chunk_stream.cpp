#include <algorithm>
#include <deque>

#include "core/messages.h"
#include "engine/delivery/delivery.h"

namespace loadstone {
namespace {

using engine::Delivery;
using engine::Job;
using engine::Step;
using engine::Tiling;

constexpr std::size_t kBands = 3;
constexpr std::size_t kChunksPerBand = 4096;
/// Each band of a transposed tensor reads a little of every stored row, so fewer are better.
constexpr std::size_t kLargestBand = 32 * kMiB;

/// Cuts the tensors into row-major chunks. Consecutive chunks form a band, which the threads fill
/// while the caller uses the one before. Chunks that are in memory already are not copied.
class ChunkProducer final : public detail::Producer<Chunk> {
 public:
  ChunkProducer(Checkpoint checkpoint, LoadOptions options)
      : checkpoint_(std::move(checkpoint)), options_(std::move(options)) {}

  std::optional<Chunk> next() override {
    if (!delivery_) delivery_.emplace(checkpoint_, options_);
    if (!bands_.empty() && taken_ == bands_.front().chunks.size()) {
      spare_pages_ = std::move(bands_.front().pages);
      bands_.pop_front();
      taken_ = 0;
    }
    read_ahead();
    if (bands_.empty()) {
      delivery_->advance();
      return std::nullopt;
    }
    Band& band = bands_.front();
    if (taken_ == 0) {
      delivery_->finish(*band.batch);
      delivery_->advance(band.bytes_in_place);
      read_ahead();
    }
    return band.chunks[taken_++];
  }

 private:
  struct Band {
    io::Pages pages;
    std::vector<Chunk> chunks;
    std::shared_ptr<engine::Batch> batch;
    std::uint64_t bytes_in_place = 0;
  };

  const engine::Catalog& catalog() const { return delivery_->catalog(); }

  bool is_next_sequential() const {
    return can_go_on() && catalog().step(tensor_)->is_sequential();
  }

  /// Sequential tensors keep all the threads busy only if a band holds several.
  std::size_t band_bytes() const {
    if (is_next_sequential()) return kLargestBand;
    const engine::IoPlan& plan = delivery_->plan();
    return std::clamp(plan.threads * plan.task_bytes, 4 * kMiB, kLargestBand / 2);
  }

  bool can_go_on() const {
    return tensor_ < catalog().size() && catalog().info(tensor_).dtype != DType::Unknown;
  }

  void read_ahead() {
    while (bands_.size() < kBands && can_go_on()) {
      const bool continues = offset_ != 0 && is_next_sequential() && !bands_.empty();
      if (continues && !bands_.back().batch->is_finished()) return;
      start_band();
    }
    if (bands_.empty() && tensor_ < catalog().size()) catalog().require_known(tensor_);
  }

  /// The box of the next chunk, whose tensor has values.
  Box next_box() {
    const Step& step = *catalog().step(tensor_);
    if (catalog().info(tensor_).bytes <= band_bytes()) return whole(step.shape());
    if (!tiling_) {
      const std::size_t bytes =
          engine::is_row_major(step.storage_order(), step.shape()) ? band_bytes() : kLargestBand;
      const std::size_t values = bytes / step.type().block_bytes * step.type().block_elements;
      tiling_.emplace(step.shape(), static_cast<std::int64_t>(values), step.type().block_elements);
    }
    return tiling_->tile(tile_);
  }

  void pass(std::size_t bytes) {
    ++tile_;
    offset_ += bytes;
    if (offset_ < catalog().info(tensor_).bytes) return;
    ++tensor_;
    offset_ = 0;
    tile_ = 0;
    tiling_.reset();
  }

  const std::byte* in_place(const Step& step, const Box& box) const {
    // A worker that has prefetched nothing only ever points into memory that stays.
    engine::Worker idle(no_disk_files_, 0);
    const std::optional<engine::Extent> extent = step.extent(box);
    if (extent && dynamic_cast<const io::File*>(extent->source) != nullptr) return nullptr;
    const std::byte* bytes = step.peek(box, idle);
    return reinterpret_cast<std::uintptr_t>(bytes) % step.type().alignment == 0 ? bytes : nullptr;
  }

  void start_band() {
    Band& band = bands_.emplace_back();
    std::vector<Job> jobs;
    std::vector<std::pair<std::size_t, std::size_t>>
        slots;  // A job's chunk, and offset in the band.
    std::size_t used = 0;
    while (can_go_on() && band.chunks.size() < kChunksPerBand) {
      Chunk chunk{&catalog().info(tensor_), offset_};
      std::size_t size = 0;
      if (chunk.info->bytes != 0) {
        const Step& step = *catalog().step(tensor_);
        Box box = next_box();
        size = step.bytes(box);
        if (!band.chunks.empty() && used + band.bytes_in_place + size > band_bytes()) break;
        if (const std::byte* bytes = in_place(step, box)) {
          chunk.bytes = {bytes, size};
          band.bytes_in_place += size;
        } else {
          jobs.push_back({tensor_, std::move(box)});
          slots.emplace_back(band.chunks.size(), used);
          used = round_up(used + size, kTensorAlignment);
        }
      }
      band.chunks.push_back(chunk);
      pass(size);
    }
    band.pages = take_pages(used);
    for (std::size_t j = 0; j < jobs.size(); ++j) {
      jobs[j].out = band.pages.data() + slots[j].second;
      band.chunks[slots[j].first].bytes = {jobs[j].out,
                                           catalog().step(jobs[j].tensor)->bytes(jobs[j].box)};
    }
    band.batch = delivery_->start(std::move(jobs));
  }

  io::Pages take_pages(std::size_t size) {
    if (spare_pages_.size() < size) {
      spare_pages_ = {};
      const bool more_to_come = can_go_on();
      spare_pages_ = io::Pages::allocate(more_to_come ? std::max(size, band_bytes()) : size);
    }
    return std::move(spare_pages_);
  }

  Checkpoint checkpoint_;
  LoadOptions options_;
  const io::DiskFiles no_disk_files_;

  // The next chunk to start.
  std::size_t tensor_ = 0;
  std::uint64_t offset_ = 0;
  std::optional<Tiling> tiling_;
  std::int64_t tile_ = 0;

  std::deque<Band> bands_;
  std::size_t taken_ = 0;  // From the first band.
  io::Pages spare_pages_;
  std::optional<Delivery> delivery_;  // Last, so that its threads stop before the bands go.
};

}  // namespace

Stream<Chunk> Checkpoint::chunks(const LoadOptions& options) const {
  if (options.device != Device{}) {
    fail(ErrorCode::InvalidArgument, "chunks are always on the cpu, not on {}",
         to_string(options.device));
  }
  return Stream<Chunk>(std::make_unique<ChunkProducer>(engine::in_dtype(*this, options), options));
}

}  // namespace loadstone
