#include "loadstone/average.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "core/messages.h"
#include "engine/catalog.h"
#include "engine/copies.h"
#include "engine/steps/steps.h"
#include "loadstone/model_gguf.h"
#include "loadstone/text.h"
#include "models/model.h"
#include "ops/convert/quantized_tensors.h"

namespace loadstone {
namespace ops {
namespace {

using engine::Catalog;
using engine::StepPtr;

std::vector<float> checked_weights(std::size_t count, const std::vector<double>& given) {
  if (count == 0) fail(ErrorCode::InvalidArgument, "there is no checkpoint to average");
  if (given.empty()) return std::vector(count, 1 / static_cast<float>(count));
  if (given.size() != count) {
    fail(ErrorCode::InvalidArgument, "the average has {} weights for {} checkpoints", given.size(),
         count);
  }
  std::vector<float> weights;
  for (const double weight : given) {
    if (!(std::abs(weight) <= std::numeric_limits<float>::max())) {
      fail(ErrorCode::InvalidArgument, "a weight of the average is {}, and no finite F32", weight);
    }
    weights.push_back(static_cast<float>(weight));
  }
  return weights;
}

bool is_summed(const TensorInfo& info) { return dtype_info(info.dtype).kind == DTypeKind::Float; }

/// With the conventions of `first`, and its quantised weights in F32.
Checkpoint as_term(Checkpoint checkpoint, const Checkpoint& first) {
  const bool wants_gguf = models::is_gguf_model(first);
  if (models::is_gguf_model(checkpoint) && !wants_gguf) checkpoint = models::from_gguf(checkpoint);
  if (std::ranges::any_of(checkpoint.infos(), has_scales) ||
      std::ranges::any_of(checkpoint.infos(), is_in_blocks)) {
    checkpoint = checkpoint.dequantize();
  }
  const bool is_model_folder = wants_gguf && checkpoint.side_file("config.json");
  return is_model_folder ? models::to_gguf(checkpoint) : checkpoint;
}

/// Finds each of the first checkpoint's tensors in another. Programs differ in whether they store a
/// tied head, so that is no mismatch.
class TermMatcher {
 public:
  TermMatcher(const Checkpoint& first, const Checkpoint& other) : first_(first), other_(other) {
    if (first.size() == other.size() && std::ranges::all_of(first.infos(), [&](const auto& info) {
          return other.contains(info.name);
        })) {
      return;
    }
    ties_ = models::Model(other).ties();
    first_ties_ = models::Model(first).ties();
  }

  std::optional<std::size_t> find(const std::string& name) const {
    const Catalog& catalog = Catalog::of(other_);
    if (const auto index = catalog.find(name)) return index;
    if (!ties_ || !ties_->is_tied) return std::nullopt;
    if (name == ties_->head) return catalog.find(ties_->embedding);
    return name == ties_->embedding ? catalog.find(ties_->head) : std::nullopt;
  }

  /// A line for each kind of mismatch.
  void add_mismatches(std::vector<std::string>& lines, ErrorCode& code) const {
    std::vector<std::string> lacking, surplus, unlike;
    for (const TensorInfo& info : first_.infos()) {
      const std::optional<std::size_t> index = find(info.name);
      if (!index) {
        lacking.push_back(info.name);
      } else if (const TensorInfo& own = Catalog::of(other_).info(*index);
                 own.shape != info.shape || is_summed(own) != is_summed(info)) {
        unlike.push_back(fmt::format("{} is {} {}, not {} {}", in_quotes(info.name),
                                     own.dtype_name(), to_string(own.shape), info.dtype_name(),
                                     to_string(info.shape)));
      }
    }
    for (const TensorInfo& info : other_.infos()) {
      if (!first_.contains(info.name) && !is_copy_of_tied(info.name)) surplus.push_back(info.name);
    }
    const std::string place = other_.name();
    if (!lacking.empty()) lines.push_back(fmt::format("{} lacks {}", place, listed(lacking)));
    if (!surplus.empty()) lines.push_back(fmt::format("{} also has {}", place, listed(surplus)));
    if (!lacking.empty() || !surplus.empty()) code = ErrorCode::TensorNotFound;
    constexpr std::size_t kMostShapes = 20;
    for (std::size_t i = 0; i < std::min(unlike.size(), kMostShapes); ++i) {
      lines.push_back(fmt::format("in {}, {}", place, unlike[i]));
    }
    if (unlike.size() > kMostShapes) {
      lines.push_back(fmt::format("and {} more such there", grouped(unlike.size() - kMostShapes)));
    }
  }

 private:
  bool is_copy_of_tied(const std::string& name) const {
    return first_ties_ && first_ties_->is_tied &&
           (name == first_ties_->head || name == first_ties_->embedding) &&
           models::compare_stored_head(other_, *first_ties_, {}) == models::StoredHead::Copy;
  }

  const Checkpoint& first_;
  const Checkpoint& other_;
  std::optional<models::Ties> ties_;
  std::optional<models::Ties> first_ties_;
};

std::vector<TermMatcher> matched_terms(const std::vector<Checkpoint>& terms) {
  std::vector<TermMatcher> matchers;
  std::vector<std::string> lines;
  ErrorCode code = ErrorCode::ShapeMismatch;
  for (const Checkpoint& term : terms) {
    for (std::size_t i = 0; i < term.size(); ++i) Catalog::of(term).require_known(i);
    matchers.emplace_back(terms.front(), term).add_mismatches(lines, code);
  }
  if (lines.empty()) return matchers;
  fail(code, "{}: the others cannot be averaged with it:\n  {}", terms.front().name(),
       fmt::join(lines, "\n  "));
}

/// The first's, with the files and the warnings of all.
formats::Description description_of_average(const std::vector<Checkpoint>& terms) {
  formats::Description description = Catalog::of(terms.front()).origin().description;
  for (const Checkpoint& term : std::span(terms).subspan(1)) {
    std::ranges::copy(Catalog::of(term).origin().description.sources,
                      std::back_inserter(description.sources));
    std::ranges::copy(term.warnings(), std::back_inserter(description.warnings));
    description.file_versions.merge(term.file_versions());
  }
  return description;
}

/// What a sum is rounded to by default. A quantised weight gets what `--dequantize` gives it.
DType own_dtype(const Checkpoint& first, const std::string& name, DType of_decoded) {
  if (!first.contains(name) || has_scales(first.info(name))) return of_decoded;
  return is_in_blocks(first.info(name)) ? DType::F32 : first.info(name).dtype;
}

}  // namespace
}  // namespace ops

Checkpoint average(const std::vector<Checkpoint>& checkpoints, const AverageOptions& options) {
  using ops::Catalog;
  const std::vector<float> weights = ops::checked_weights(checkpoints.size(), options.weights);
  const Checkpoint& first = checkpoints.front();
  std::vector<Checkpoint> terms;
  terms.reserve(checkpoints.size());
  for (const Checkpoint& each : checkpoints) terms.push_back(ops::as_term(each, first));
  const std::vector<ops::TermMatcher> matchers = ops::matched_terms(terms);

  const Catalog& catalog = Catalog::of(terms.front());
  const DType of_decoded = ops::compute_dtype(first).value_or(DType::F32);
  engine::Entries entries;
  std::map<std::vector<ops::StepPtr>, ops::StepPtr> sums;  // Tied tensors stay tied.
  std::vector<std::string> differing;
  for (const TensorInfo& info : catalog.entries().infos) {
    std::vector<ops::StepPtr> steps;
    steps.reserve(terms.size());
    for (std::size_t i = 0; i < terms.size(); ++i) {
      steps.push_back(Catalog::of(terms[i]).step(matchers[i].find(info.name).value_or(0)));
    }
    if (!ops::is_summed(info)) {
      const auto agrees = [&](const ops::StepPtr& step) {
        return engine::have_same_values(catalog, step, steps.front(), {});
      };
      if (!std::ranges::all_of(steps, agrees)) differing.push_back(info.name);
      entries.add(info, steps.front());
      continue;
    }
    ops::StepPtr& sum = sums[steps];
    if (!sum) {
      sum = engine::weighted_sum_step(steps, weights);
      if (!options.dtype)
        sum = engine::cast_step(sum, ops::own_dtype(first, info.name, of_decoded));
    }
    entries.add({info.name, sum->dtype(), info.shape, byte_count(sum->dtype(), info.shape)}, sum);
  }
  formats::Description description = ops::description_of_average(terms);
  if (!differing.empty()) {
    description.warnings.push_back(
        {WarningCode::Ignored, fmt::format("{}: these are no floats, and differ in the other "
                                           "checkpoints, so its own are kept: {}",
                                           first.name(), listed(differing))});
  }
  entries.was_cast = options.dtype.has_value();
  const Checkpoint result = catalog.view(std::move(description), std::move(entries));
  return options.dtype ? result.cast(*options.dtype) : result;
}

}  // namespace loadstone
