#include "schemes/ggml/bias_correction.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <vector>

#include "kernels/cast.h"
#include "schemes/ggml/weighted_rows.h"

namespace loadstone::schemes {
namespace {

/// No input counts as quite constant, since other text than the calibration's may vary it.
constexpr float kLargestMeanOverRms = 0.99F;
/// A smaller share of the expected error is not worth a second stage.
constexpr double kLeastCorrectionGain = 0.04;

/// What is added to each variance when shifts are worked out: a part of the typical mean square.
/// Without it the weight of an input that was nearly silent would seem free to move any distance.
double shift_damping(std::span<const float> squares) {
  std::array<float, 63> sample{};
  for (std::size_t i = 0; i < sample.size(); ++i) {
    sample[i] = squares[i * squares.size() / sample.size()];
  }
  const auto median = sample.begin() + sample.size() / 2;
  std::ranges::nth_element(sample, median);
  return 0.25 * *median;
}

struct BlockMeans {
  std::size_t start = 0;
  double bias = 0;      ///< The sum of the squared means, which its errors' squared bias follows.
  double leverage = 0;  ///< The same over the variances: how cheaply its weights undo a bias.
};

/// The blocks that leave the least bias if they are late. A late block's own bias stays, and that
/// of the others is divided by 1 plus the late blocks' leverage.
struct LateBlocks {
  std::vector<BlockMeans> blocks;
  double leverage = 0;
  double gain = 0;  ///< Of squared bias.
};

LateBlocks choose_late_blocks(std::vector<BlockMeans> blocks) {
  std::erase_if(blocks, [](const BlockMeans& block) { return block.bias == 0; });
  std::ranges::stable_sort(blocks, {}, [](const auto& each) { return each.bias / each.leverage; });
  double early_bias = 0;
  for (const BlockMeans& block : blocks) early_bias += block.bias;
  LateBlocks best;
  std::size_t best_count = 0;
  double leverage = 0;
  for (std::size_t count = 1; count < blocks.size(); ++count) {
    early_bias -= blocks[count - 1].bias;
    leverage += blocks[count - 1].leverage;
    const double gain = early_bias * leverage / (1 + leverage);
    if (gain <= best.gain) continue;
    best = {.blocks = {}, .leverage = leverage, .gain = gain};
    best_count = count;
  }
  blocks.resize(best_count);
  best.blocks = std::move(blocks);
  return best;
}

/// The dot product of `means` with `decoded - values`. The order of its sums is fixed.
float bias_of_row(const float* values, const float* decoded, std::span<const float> means) {
  std::array<float, 16> sums{};  // Every block's length is a multiple of this.
  for (std::size_t i = 0; i < means.size(); i += sums.size()) {
    for (std::size_t lane = 0; lane < sums.size(); ++lane) {
      sums[lane] += (decoded[i + lane] - values[i + lane]) * means[i + lane];
    }
  }
  float bias = 0;
  for (const float sum : sums) bias += sum;
  return bias;
}

/// The early or the late columns of some rows, side by side, as a narrower matrix.
class CorrectionStage {
 public:
  CorrectionStage(DType dtype, const BiasCorrection& correction, bool is_late)
      : type_(dtype_info(dtype)), all_columns_(std::ssize(correction.shifts)) {
    const std::int64_t length = type_.block_elements;
    for (std::int64_t start = 0; start < all_columns_; start += length) {
      const bool has_shift = std::ranges::any_of(correction.shifts.subspan(start, length),
                                                 [](float shift) { return shift != 0; });
      if (has_shift != is_late) continue;
      if (runs_.empty() || runs_.back().last() + 1 != start) runs_.push_back({start, 0});
      runs_.back().count += length;
      columns_ += length;
    }
  }

  std::int64_t columns() const { return columns_; }

  /// Copies this stage's columns of whole F32 rows.
  float* gather(const void* rows, std::int64_t height, engine::Scratch& scratch) const {
    auto* const first = reinterpret_cast<float*>(scratch.take(height * columns_ * sizeof(float)));
    float* to = first;
    for (std::int64_t row = 0; row < height; ++row) {
      for (const Range& run : runs_) {
        const std::size_t from = (row * all_columns_ + run.start) * sizeof(float);
        std::memcpy(to, static_cast<const std::byte*>(rows) + from, run.count * sizeof(float));
        to += run.count;
      }
    }
    return first;
  }

  std::span<const float> gather(std::span<const float> row, engine::Scratch& scratch) const {
    return {gather(row.data(), 1, scratch), static_cast<std::size_t>(columns_)};
  }

  /// Encodes gathered rows into `blocks`, and copies those to their places in the whole rows.
  kernels::Encoded encode(const float* rows, std::int64_t height, std::span<const float> importance,
                          std::byte* blocks, std::byte* whole_rows, engine::Worker& worker) const {
    engine::Scratch scratch(worker);
    const kernels::Encoded result =
        encode_weighted_rows(type_.dtype, reinterpret_cast<const std::byte*>(rows),
                             height * columns_, gather(importance, scratch), blocks, worker);
    const std::size_t row_bytes = bytes_of(type_, all_columns_);
    for (const Range& run : runs_) {
      const std::size_t size = bytes_of(type_, run.count);
      const std::size_t pitch = bytes_of(type_, columns_);
      std::byte* to = whole_rows + bytes_of(type_, run.start);
      for (std::int64_t row = 0; row < height; ++row) {
        std::memcpy(to + row * row_bytes, blocks + row * pitch, size);
      }
      blocks += size;
    }
    return result;
  }

 private:
  const DTypeInfo& type_;
  std::int64_t all_columns_;
  std::vector<Range> runs_;
  std::int64_t columns_ = 0;
};

}  // namespace

void plan_bias_correction(DType dtype, std::span<const float> squares,
                          const BiasCorrection& correction) {
  const std::span<float> means = correction.means, shifts = correction.shifts;
  std::ranges::fill(shifts, 0.0F);
  const DTypeInfo& type = dtype_info(dtype);
  const double damping = shift_damping(squares);
  // With eight bits for a weight there is next to no error to correct.
  if (type.block_bytes >= type.block_elements || damping == 0) return;

  const std::size_t length = type.block_elements;
  const auto squared_mean = [&](std::size_t i) { return double{means[i]} * means[i]; };
  const auto damped_variance = [&](std::size_t i) {
    return squares[i] - squared_mean(i) + damping;
  };
  std::vector<BlockMeans> blocks;
  double error = 0;
  for (std::size_t i = 0; i < squares.size(); ++i) {
    const float most = kLargestMeanOverRms * std::sqrt(squares[i]);
    means[i] = std::clamp(means[i], -most, most);
    if (i % length == 0) blocks.push_back({.start = i});
    blocks.back().bias += squared_mean(i);
    blocks.back().leverage += squared_mean(i) / damped_variance(i);
    error += squares[i];
  }
  const LateBlocks late = choose_late_blocks(std::move(blocks));
  if (late.gain < kLeastCorrectionGain * error) return;

  // In this unit the means are below 1, so that a bias overflows no sooner than the weights do.
  const double unit = std::sqrt(error);
  for (const BlockMeans& block : late.blocks) {
    for (std::size_t i = block.start; i < block.start + length; ++i) {
      shifts[i] = static_cast<float>(-unit * means[i] / damped_variance(i) / (1 + late.leverage));
    }
  }
  for (float& mean : means) mean = static_cast<float>(mean / unit);
}

kernels::Encoded encode_corrected_rows(DType dtype, const std::byte* values, std::int64_t count,
                                       std::span<const float> importance,
                                       const BiasCorrection& correction, std::byte* out,
                                       engine::Worker& worker) {
  const CorrectionStage late(dtype, correction, true);
  if (late.columns() == 0) {
    return encode_weighted_rows(dtype, values, count, importance, out, worker);
  }
  const CorrectionStage early(dtype, correction, false);
  const std::int64_t height = count / std::ssize(correction.shifts);
  engine::Scratch for_early(worker), for_late(worker), for_blocks(worker), for_decoded(worker);
  engine::Scratch for_means(worker), for_shifts(worker);
  std::byte* blocks = for_blocks.take(bytes_of(dtype_info(dtype), count));

  const float* early_rows = early.gather(values, height, for_early);
  const kernels::Encoded result = early.encode(early_rows, height, importance, blocks, out, worker);
  if (result != kernels::Encoded::Done) return result;

  float* late_rows = late.gather(values, height, for_late);
  const std::span<const float> means = early.gather(correction.means, for_means);
  const std::span<const float> shifts = late.gather(correction.shifts, for_shifts);
  std::byte* decoded = for_decoded.take(means.size_bytes());
  const kernels::CastKernel decode = kernels::find_cast(dtype, DType::F32);
  const std::size_t pitch = bytes_of(dtype_info(dtype), early.columns());
  for (std::int64_t row = 0; row < height; ++row) {
    decode(blocks + row * pitch, decoded, means.size());
    const float bias = bias_of_row(early_rows + row * means.size(),
                                   reinterpret_cast<const float*>(decoded), means);
    float* weights = late_rows + row * shifts.size();
    for (std::size_t i = 0; i < shifts.size(); ++i) weights[i] += bias * shifts[i];
  }
  return late.encode(late_rows, height, importance, blocks, out, worker);
}

}  // namespace loadstone::schemes
