#include "schemes/ggml/fit_to_size.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <optional>

#include "core/box.h"
#include "core/messages.h"
#include "schemes/ggml/knapsack.h"
#include "schemes/ggml/mixes.h"
#include "schemes/ggml/sampled_loss.h"
#include "schemes/ggml/sensitivity.h"

namespace loadstone::schemes {
namespace {

constexpr Sampling kSamplingForSize{
    .share = 1.0 / 128, .least_values = 32 << 10, .most_values = 256 << 10, .runs = 32};

/// Those to measure. Blocks of 32 hold the weights less well than blocks of 256 of their size, but
/// ggml rounds their inputs more finely, so the best of them are tried for every matrix.
std::vector<DType> candidates_for(const PlannedTensor& row) {
  using enum DType;
  const Shape& shape = row.values->shape();
  std::vector<DType> dtypes;
  if (has_whole_rows(Q4_K, shape)) {
    dtypes = {IQ2_XXS, IQ2_XS, IQ2_S, Q2_K, IQ3_XXS, IQ3_S, Q3_K, IQ4_XS, Q4_K, Q5_K, Q6_K};
    dtypes.insert(dtypes.end(), {IQ4_NL, Q5_0, Q5_1, Q8_0});
  } else if (has_whole_rows(Q8_0, shape)) {
    dtypes = {IQ4_NL, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0};
  }
  dtypes.push_back(F16);
  std::erase_if(dtypes, [&](DType dtype) {
    return dtype == row.stored ||
           (!row.importance && needs_importance(dtype, row.traits.kind, nullptr));
  });
  return dtypes;
}

/// The dtype in which the matrix loses nothing.
DType exact_dtype(const PlannedTensor& row) {
  const bool can_stay =
      row.stored != DType::Unknown &&
      (mix_mainly_of(row.stored) != nullptr || dtype_info(row.stored).kind == DTypeKind::Quantized);
  return can_stay ? row.stored : DType::F32;
}

/// Nothing if the matrix is not to have this dtype. `divergence` is what its sample promises.
std::optional<double> expected_loss(DType dtype, double energy, double divergence) {
  // A matrix that holds a NaN takes its smallest dtype, whose encoder then names it.
  if (!std::isfinite(energy)) return 0;
  // A sample of zeros tells nothing of the other rows, so they keep at least eight bits.
  if (energy == 0) {
    return dtype == DType::Q8_0 || dtype == DType::F16 ? std::optional(DBL_MIN) : std::nullopt;
  }
  return std::isfinite(divergence) ? std::optional(divergence) : std::nullopt;
}

[[noreturn]] void refuse_size(std::span<const PlannedTensor> plan, const SizeBudget& budget,
                              std::uint64_t smallest) {
  const bool importance_would_help = std::ranges::any_of(plan, [](const PlannedTensor& row) {
    return !row.is_fixed && !row.importance && row.traits.layer >= 0 &&
           has_whole_rows(DType::IQ2_XXS, row.values->shape());
  });
  std::uint64_t settled = budget.spoken_for;
  for (const PlannedTensor& row : plan) {
    if (row.is_fixed) settled += byte_count(row.dtype, row.values->shape());
  }
  fail(ErrorCode::InvalidArgument,
       "{}: it does not fit {} bytes; the least --size is {}{}. The header and the tensors that "
       "are kept or have a set type take {}",
       budget.place, budget.size, smallest,
       importance_would_help ? ", or less with an --imatrix that has every matrix" : "", settled);
}

}  // namespace

double fit_to_size(std::span<PlannedTensor> plan, const SizeBudget& budget,
                   const ModelTraits& model, unsigned threads) {
  // Fixed rows are sampled too, since their energies say what is usual for their roles.
  std::vector<LossQuestion> questions;
  for (const PlannedTensor& row : plan) {
    questions.push_back({.values = row.values,
                         .importance = row.importance,
                         .dtypes = row.is_fixed ? std::vector<DType>() : candidates_for(row),
                         .rounds_inputs = true});
  }
  const std::vector<SampledLoss> losses = sample_losses(questions, kSamplingForSize, threads);
  const std::vector<double> rates = divergence_per_error(plan, losses, model);

  std::vector<std::vector<StorageOption>> options(plan.size());
  std::vector<std::vector<DType>> dtypes(plan.size());
  for (std::size_t i = 0; i < plan.size(); ++i) {
    const auto offer = [&](DType dtype, double loss) {
      options[i].push_back({byte_count(dtype, plan[i].values->shape()), loss});
      dtypes[i].push_back(dtype);
    };
    offer(plan[i].is_fixed ? plan[i].dtype : exact_dtype(plan[i]), 0);
    for (std::size_t j = 0; j < questions[i].dtypes.size(); ++j) {
      const DType dtype = questions[i].dtypes[j];
      if (const auto loss = expected_loss(dtype, losses[i].energy, rates[i] * losses[i].errors[j]))
        offer(dtype, *loss);
    }
  }
  const std::uint64_t smallest = budget.spoken_for + fewest_bytes(options);
  if (smallest > budget.size) refuse_size(plan, budget, smallest);
  const std::vector<std::size_t> chosen =
      least_loss_within(options, budget.size - budget.spoken_for);
  double divergence = 0;
  for (std::size_t i = 0; i < plan.size(); ++i) {
    if (!plan[i].is_fixed) plan[i].wanted = plan[i].dtype = dtypes[i][chosen[i]];
    divergence += options[i][chosen[i]].loss;
  }
  return divergence;
}

}  // namespace loadstone::schemes
