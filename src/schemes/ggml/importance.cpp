#include "schemes/ggml/importance.h"

#include <algorithm>
#include <cfloat>
#include <cstring>
#include <numeric>
#include <vector>

#include "core/messages.h"
#include "engine/steps/steps.h"
#include "engine/steps/tiling.h"
#include "loadstone/text.h"
#include "schemes/ggml/ggml.h"

namespace loadstone::schemes {
namespace {

using namespace engine;

/// What one pass over an entry's values has found.
struct ImportanceTotals {
  double sum = 0;
  std::vector<float> counts{};
};

/// Each matrix's sums over its divisor, or `fallback` where that is 0.
class InputAverages final : public DerivedStep {
 public:
  InputAverages(const StepPtr& sums, std::vector<float> divisors, float fallback)
      : DerivedStep(DType::F32, sums->shape(), sums),
        divisors_(std::move(divisors)),
        fallback_(fallback) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    Scratch scratch(worker);
    float* values = produce_floats(input(), box, worker, scratch);
    for (std::int64_t row = 0; row < box[0].count; ++row) {
      const float divisor = divisors_[box[0].start + row * box[0].step];
      for (float& value : std::span(values + row * box[1].count, box[1].count)) {
        value = divisor > 0 ? std::min(value / divisor, FLT_MAX) : fallback_;
      }
    }
    std::memcpy(out, values, bytes(box));
  }

 private:
  std::vector<float> divisors_;
  float fallback_;
};

/// An expert that was never routed has the mean of the others in every column, so that its errors
/// weigh about as much as theirs.
StepPtr mean_squares_step(const StepPtr& sums, const ImportanceTotals& totals) {
  const double inputs = std::accumulate(totals.counts.begin(), totals.counts.end(), 0.0);
  const double usual = totals.sum / inputs / static_cast<double>(sums->shape().back());
  return std::make_shared<InputAverages>(sums, totals.counts,
                                         static_cast<float>(std::min<double>(usual, FLT_MAX)));
}

/// The mean of a few inputs is mostly chance, as for an expert that was seldom routed. Each mean is
/// therefore drawn towards 0, as if some inputs of 0 had been counted too.
StepPtr means_step(const StepPtr& signed_sums, std::vector<float> counts) {
  constexpr float kPriorInputs = 16;
  for (float& count : counts) count = count > 0 ? count + kPriorInputs : 0;
  return std::make_shared<InputAverages>(signed_sums, std::move(counts), 0);
}

/// Null if the model has no tensor for this entry.
const TensorInfo* tensor_measured_as(const std::string& entry, const Catalog& model) {
  std::optional<std::size_t> index = model.find(entry);
  // The matrix may come from a file that stores a copy of its tied embedding as the head.
  if (!index && entry == "output.weight") index = model.find("token_embd.weight");
  return index ? &model.info(*index) : nullptr;
}

/// [matrices, columns]
Shape importance_shape(const TensorInfo& tensor) {
  const Shape& shape = tensor.shape;
  if (shape.size() < 2) return {1, element_count(shape)};
  return {element_count({shape.begin(), shape.end() - 2}), shape.back()};
}

void require_same_model(const ImportanceFile& file, const Catalog& model) {
  std::vector<std::string> strays;
  for (const auto& [name, entry] : file.entries) {
    const TensorInfo* tensor = tensor_measured_as(name, model);
    if (tensor == nullptr) {
      // ggml names a view of a weight "x.weight (reshaped)", and llama-imatrix measures those too.
      if (!name.ends_with(')')) strays.push_back(name);
      continue;
    }
    const Shape wanted = importance_shape(*tensor);
    const std::int64_t values = entry.sums->shape().front();
    if (values != element_count(wanted)) {
      fail(ErrorCode::ShapeMismatch,
           "{}: this importance matrix is of another model: it has {} values for {}, which in {} "
           "is {} and needs {}",
           file.place, grouped(values), in_quotes(name), model.place(), to_string(tensor->shape),
           grouped(element_count(wanted)));
    }
    const std::int64_t counts = entry.counts->shape().front();
    if (counts != 1 && counts != wanted.front()) {
      fail(ErrorCode::ShapeMismatch,
           "{}: this importance matrix is of another model: it counts {} experts for {}, which in "
           "{} is {}",
           file.place, grouped(counts), in_quotes(name), model.place(), to_string(tensor->shape));
    }
  }
  if (strays.empty()) return;
  const bool is_gguf = model.origin().description.metadata.contains(kGgufArchitecture);
  fail(ErrorCode::TensorNotFound,
       "{}: this importance matrix is of another model, or of tensors that were left out: {} lacks "
       "{}{}",
       file.place, model.place(), listed(strays, 3),
       is_gguf ? "" : "; a model has such names only once it is converted for llama.cpp");
}

/// By entry, for those that the model has. Throws for a value that no sum of squares or count is.
std::map<std::string, ImportanceTotals> checked_totals(const ImportanceFile& file,
                                                       const Catalog& model, unsigned threads) {
  Entries entries;
  for (const auto& [name, entry] : file.entries) {
    if (tensor_measured_as(name, model) == nullptr) continue;
    entries.add(name + ".sums", entry.sums);
    entries.add(name + ".counts", entry.counts);
    if (entry.signed_sums) entries.add(name + ".signed", entry.signed_sums);
  }
  formats::Description description;
  description.place = file.place;
  const Checkpoint values = Catalog::make(std::move(description), std::move(entries));
  std::map<std::string, ImportanceTotals> totals;
  for (const Chunk& chunk : values.chunks({.io = IoMode::Read, .threads = threads})) {
    const std::string name = chunk.info->name.substr(0, chunk.info->name.rfind('.'));
    const std::span numbers(reinterpret_cast<const float*>(chunk.bytes.data()),
                            chunk.bytes.size() / sizeof(float));
    const float least = chunk.info->name.ends_with(".signed") ? -FLT_MAX : 0;
    const auto wrong = std::ranges::find_if_not(
        numbers, [&](float each) { return each >= least && each <= FLT_MAX; });
    if (wrong != numbers.end()) {
      fail(ErrorCode::Malformed,
           "{}: the entry for {} holds {}, and importance is finite and not negative; make the "
           "matrix again",
           file.place, in_quotes(name), *wrong);
    }
    ImportanceTotals& own = totals[name];
    if (chunk.info->name.ends_with(".counts")) {
      own.counts.insert(own.counts.end(), numbers.begin(), numbers.end());
    } else if (chunk.info->name.ends_with(".sums")) {
      own.sum = std::accumulate(numbers.begin(), numbers.end(), own.sum);
    }
  }
  return totals;
}

}  // namespace

ImportanceMatrix::ImportanceMatrix(const Path& path_or_url, const Catalog& model, unsigned threads)
    : file_(open_importance_file(path_or_url, model.origin().description.limits)) {
  require_same_model(file_, model);
  for (auto& [name, totals] : checked_totals(file_, model, threads)) {
    if (totals.sum == 0 || std::ranges::max(totals.counts) == 0) continue;
    const TensorInfo& tensor = *tensor_measured_as(name, model);
    const ImportanceFile::Entry& entry = file_.entries.at(name);
    const Shape shape = importance_shape(tensor);
    totals.counts.resize(shape.front(), totals.counts.front());
    squares_by_tensor_[tensor.name] = mean_squares_step(reshape_step(entry.sums, shape), totals);
    // Attention reads mostly the values of its sink token, whose input is unlike the mean, so
    // correcting those for the mean does harm. Fused with queries and keys, they gain on the whole.
    const bool is_values_alone = name.find(".attn_v") != std::string::npos;
    if (entry.signed_sums && !is_values_alone && shape.back() <= kCacheTileFloats) {
      means_by_tensor_[tensor.name] =
          means_step(reshape_step(entry.signed_sums, shape), std::move(totals.counts));
    }
  }
}

StepPtr ImportanceMatrix::of(const std::string& name) const {
  const auto found = squares_by_tensor_.find(name);
  return found == squares_by_tensor_.end() ? nullptr : found->second;
}

StepPtr ImportanceMatrix::means_of(const std::string& name) const {
  const auto found = means_by_tensor_.find(name);
  return found == means_by_tensor_.end() ? nullptr : found->second;
}

}  // namespace loadstone::schemes
