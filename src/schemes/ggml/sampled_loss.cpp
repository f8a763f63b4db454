#include "schemes/ggml/sampled_loss.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>

#include "core/stop.h"
#include "engine/catalog.h"
#include "engine/steps/tiling.h"
#include "io/remote_source.h"
#include "kernels/cast.h"
#include "kernels/ggml/encode.h"
#include "schemes/ggml/weighted_rows.h"

namespace loadstone::schemes {
namespace {

using namespace engine;

/// Neighbouring rows of one matrix.
struct SampledRun {
  std::size_t question = 0;
  std::int64_t matrix = 0;
  Range rows{};
  double scale = 1;  ///< The tensor's rows over those of its sample.
};

Box box_of_run(const Shape& shape, const SampledRun& run) {
  Box box = whole(shape);
  box[shape.size() - 2] = run.rows;
  std::int64_t matrix = run.matrix;
  for (std::size_t axis = shape.size() - 2; axis-- > 0; matrix /= shape[axis]) {
    box[axis] = {matrix % shape[axis], 1};
  }
  return box;
}

/// Whether any run of rows costs about as much to read as its whole matrix: the tensor is deflated,
/// or is transposed on a server.
bool has_costly_rows(const Step& values) {
  if (values.is_sequential()) return true;
  const std::optional<Extent> row = values.extent(box_of_run(values.shape(), {.rows = {0, 1}}));
  return row && io::RemoteSource::of(*row->source) != nullptr &&
         !is_row_major(values.storage_order(), values.shape());
}

void add_sampled_runs(std::size_t question, const Step& values, const Sampling& sampling,
                      std::vector<SampledRun>& runs) {
  const Shape& shape = values.shape();
  const std::int64_t columns = shape.back();
  const std::int64_t height = shape[shape.size() - 2];
  const std::int64_t all_rows = element_count(shape) / columns;
  const auto by_share =
      static_cast<std::int64_t>(static_cast<double>(all_rows * columns) * sampling.share);
  const std::int64_t wanted = std::clamp<std::int64_t>(
      std::min(std::max(by_share, sampling.least_values), sampling.most_values) / columns, 1,
      all_rows);
  const std::int64_t longest = std::clamp<std::int64_t>(kCacheTileFloats / columns, 1, height);
  if (has_costly_rows(values)) {
    const std::int64_t length = std::min(wanted, longest);
    runs.push_back(
        {question, 0, {0, length}, static_cast<double>(all_rows) / static_cast<double>(length)});
    return;
  }
  const std::int64_t length = std::clamp<std::int64_t>(wanted / sampling.runs, 1, longest);
  const std::int64_t count = wanted / length;
  const double spacing = static_cast<double>(all_rows) / static_cast<double>(count);
  for (std::int64_t i = 0; i < count; ++i) {
    // Each run has its own part of the tensor. Its place there follows the golden ratio, so that
    // the runs do not all fall on the same rows of every head or expert.
    const double place = std::fmod(0.5 + 0.6180339887 * static_cast<double>(i), 1);
    const auto first = static_cast<std::int64_t>(static_cast<double>(i) * spacing +
                                                 place * (spacing - static_cast<double>(length)));
    runs.push_back({question,
                    first / height,
                    {std::min(first % height, height - length), length},
                    spacing / static_cast<double>(length)});
  }
}

/// The sum of `importance` times the squares of `a - b`, over rows of that length.
double weighted_distance(const float* a, const float* b, std::int64_t count,
                         std::span<const float> importance) {
  constexpr std::size_t kSums = 8;  // Apart, so that no addition waits for the one before it.
  std::array<double, kSums> sums{};
  const std::size_t columns = importance.size();
  for (const float* end = a + count; a != end; a += columns, b += columns) {
    const auto term = [&](std::size_t i) {
      const double difference = a[i] - b[i];
      return importance[i] * difference * difference;
    };
    std::size_t i = 0;
    for (; i + kSums <= columns; i += kSums) {
      for (std::size_t lane = 0; lane < kSums; ++lane) sums[lane] += term(i + lane);
    }
    for (; i < columns; ++i) sums[0] += term(i);
  }
  double total = 0;
  for (const double sum : sums) total += sum;
  return total;
}

/// The sum of each column's squares.
std::vector<double> column_energies(const float* rows, std::int64_t count, std::int64_t columns) {
  std::vector<double> energies(columns);
  for (const float* end = rows + count; rows != end; rows += columns) {
    for (std::int64_t i = 0; i < columns; ++i) energies[i] += double{rows[i]} * rows[i];
  }
  return energies;
}

/// The squared error that rounding the inputs adds to the outputs. On a CPU, ggml rounds the inputs
/// of a quantised matrix to 8 bits, in blocks as long as the matrix's own. One huge input makes the
/// steps of its whole block coarse, and so costs more in a block of 256 than in one of 32.
double input_rounding_error(DType dtype, std::span<const double> energies,
                            std::span<const float> importance) {
  constexpr double kLargestCode = 127;
  if (dtype_info(dtype).kind != DTypeKind::Quantized) return 0;
  const std::size_t length = dtype_info(dtype).block_elements;
  // The largest square among that many normal inputs is about this many times their mean square.
  const double peak_over_mean = 2 * std::log(length);
  double error = 0;
  for (std::size_t start = 0; start < importance.size(); start += length) {
    const std::span<const float> block = importance.subspan(start, length);
    const double mean =
        std::accumulate(block.begin(), block.end(), 0.0) / static_cast<double>(length);
    const double peak = std::max<double>(std::ranges::max(block), peak_over_mean * mean);
    const double variance = peak / (12 * kLargestCode * kLargestCode);
    // An input that is below half a step becomes 0, which is no further off than its own size.
    for (std::size_t i = 0; i < length; ++i) {
      error += energies[start + i] * std::min<double>(variance, block[i]);
    }
  }
  return error;
}

/// Writes what the rows become in `dtype` to `out`. False if the dtype cannot hold them. An empty
/// `importance` is none.
bool round_trip(DType dtype, const float* rows, std::int64_t count,
                std::span<const float> importance, float* out, Worker& worker) {
  const auto* in = reinterpret_cast<const std::byte*>(rows);
  if (dtype == DType::F32) {
    std::copy_n(rows, count, out);
    return true;
  }
  Scratch scratch(worker);
  std::byte* encoded = scratch.take(bytes_of(dtype_info(dtype), count));
  bool holds = false;
  if (dtype_info(dtype).kind == DTypeKind::Float) {
    holds = !kernels::find_cast(DType::F32, dtype)(in, encoded, count);
  } else if (importance.empty()) {
    holds =
        kernels::ggml::find_encoder(dtype)(in, nullptr, encoded, count) == kernels::Encoded::Done;
  } else {
    std::vector<float> scaled(importance.begin(), importance.end());
    scale_importance_for(dtype, scaled);
    holds =
        encode_weighted_rows(dtype, in, count, scaled, encoded, worker) == kernels::Encoded::Done;
  }
  if (holds)
    kernels::find_cast(dtype, DType::F32)(encoded, reinterpret_cast<std::byte*>(out), count);
  return holds;
}

std::vector<StepPtr> steps_in(std::span<const LossQuestion> questions) {
  std::vector<StepPtr> steps;
  for (const LossQuestion& question : questions) {
    steps.push_back(question.values);
    if (question.importance) steps.push_back(question.importance);
  }
  return steps;
}

/// A row for each run: its energy, and then its error in each dtype. As a step, it gets a
/// delivery's threads, readers and stopping.
class RunLosses final : public Step {
 public:
  RunLosses(std::span<const LossQuestion> questions, std::span<const SampledRun> runs,
            std::int64_t width)
      : Step(DType::F64, {std::ssize(runs), width}, steps_in(questions)),
        questions_(questions),
        runs_(runs) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    for (std::int64_t row = 0; row < box[0].count; ++row) {
      const std::vector<double> sums = measure(runs_[box[0].start + row * box[0].step], worker);
      for (std::int64_t i = 0; i < box[1].count; ++i, out += sizeof(double)) {
        std::memcpy(out, &sums[box[1].start + i * box[1].step], sizeof(double));
      }
    }
  }

  /// A row counts as the longest run, so that a task has few of them and never a part of one.
  std::size_t widest_value() const override { return kCacheTileBytes / shape().back(); }

 private:
  std::vector<double> measure(const SampledRun& run, Worker& worker) const {
    const LossQuestion& question = questions_[run.question];
    const std::int64_t columns = question.values->shape().back();
    const std::int64_t count = run.rows.count * columns;
    std::vector<float> weights(columns, 1);
    std::span<const float> importance;
    if (question.importance) {
      const Box row{{run.matrix % question.importance->shape().front(), 1}, {0, columns}};
      question.importance->produce(row, reinterpret_cast<std::byte*>(weights.data()), worker);
      importance = weights;
    }
    Scratch for_rows(worker);
    Scratch for_decoded(worker);
    const float* rows = nullptr;
    try {
      rows = produce_floats(*question.values, box_of_run(question.values->shape(), run), worker,
                            for_rows);
    } catch (const Error& error) {
      // The delivery of the tensor itself will fail too, and can name it.
      if (error.code() != ErrorCode::ValueOutOfRange) throw;
      return std::vector<double>(shape().back(), HUGE_VAL);
    }
    auto* decoded = reinterpret_cast<float*>(for_decoded.take(count * sizeof(float)));
    const std::vector<double> energies = column_energies(rows, count, columns);
    std::vector<double> sums{
        std::inner_product(energies.begin(), energies.end(), weights.begin(), 0.0)};
    for (const DType dtype : question.dtypes) {
      check_stop();
      const bool holds = std::isfinite(sums.front()) &&
                         round_trip(dtype, rows, count, importance, decoded, worker);
      sums.push_back(holds ? weighted_distance(rows, decoded, count, weights) : HUGE_VAL);
      if (holds && question.rounds_inputs) {
        sums.back() += input_rounding_error(dtype, energies, importance);
      }
    }
    sums.resize(shape().back());
    return sums;
  }

  std::span<const LossQuestion> questions_;
  std::span<const SampledRun> runs_;
};

}  // namespace

std::vector<SampledLoss> sample_losses(std::span<const LossQuestion> questions,
                                       const Sampling& sampling, unsigned threads) {
  std::vector<SampledLoss> losses;
  if (questions.empty()) return losses;
  std::vector<SampledRun> runs;
  std::int64_t width = 1;
  for (const LossQuestion& question : questions) {
    add_sampled_runs(losses.size(), *question.values, sampling, runs);
    losses.push_back({.errors = std::vector<double>(question.dtypes.size())});
    width = std::max<std::int64_t>(width, 1 + std::ssize(question.dtypes));
  }
  Entries entries;
  entries.add("losses", std::make_shared<RunLosses>(questions, runs, width));
  // Reads around the page cache would be made again by the work that follows.
  const Tensor table = Catalog::make(formats::Description(), std::move(entries))
                           .load("losses", {.io = IoMode::Read, .threads = threads});
  const auto* sums = reinterpret_cast<const double*>(table.data());
  for (const SampledRun& run : runs) {
    SampledLoss& loss = losses[run.question];
    loss.energy += run.scale * sums[0];
    for (std::size_t i = 0; i < loss.errors.size(); ++i) loss.errors[i] += run.scale * sums[1 + i];
    sums += width;
  }
  return losses;
}

}  // namespace loadstone::schemes
