// Small errors add to the KL divergence in proportion to their squares, at a rate that the Fisher
// information of each matrix gives. That needs gradients, so the rates here are fitted to those of
// Pythia-70M, DistilGPT2 and SmolLM2-360M, none of which the benchmark judges by.

#include "schemes/ggml/sensitivity.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "schemes/ggml/mixes.h"

namespace loadstone::schemes {
namespace {

/// What a matrix's outputs feed, which says how the layers compare.
enum class Feeds : std::uint8_t {
  Attention,  ///< The usual energy is the whole model's.
  Residual,   ///< Outputs grow with the residual stream, so the usual energy is the nearby layers'.
  Mlp,        ///< The same, and the first and the last layers count for more.
};

struct RoleSensitivity {
  WeightClass kind;
  /// The divergence for each unit of relative error in this matrix of every layer.
  double rate;
  /// A matrix with `x` times the usual energy has `x` to this power times the rate.
  double exponent;
  Feeds feeds;
};

constexpr auto kRoleSensitivities = std::to_array<RoleSensitivity>({
    {WeightClass::Queries, 1.0, 0.85, Feeds::Attention},
    {WeightClass::Keys, 1.2, 0.85, Feeds::Attention},
    {WeightClass::Values, 2.2, 0.75, Feeds::Attention},
    {WeightClass::AttentionOutput, 0.8, 0.5, Feeds::Residual},
    {WeightClass::Gate, 1.8, 0.5, Feeds::Mlp},
    {WeightClass::Up, 2.4, 0.5, Feeds::Mlp},
    {WeightClass::Down, 2.4, 0.5, Feeds::Mlp},
    {WeightClass::Matrix, 2.0, 0.5, Feeds::Residual},  // The last row is for every other class too.
});

/// Of a matrix's divergence. In the three models, it was from 0.75 to 0.93.
constexpr double kLeftByBiasCorrection = 0.85;

// For each unit of relative error.
constexpr double kEmbeddingRate = 1;
constexpr double kRateOfHeadWithoutImportance = 20;
/// For each unit of the variance that errors add to a logit.
constexpr double kLogitRate = 0.25;

const RoleSensitivity& sensitivity_of(WeightClass kind) {
  return *std::ranges::find(kRoleSensitivities.begin(), kRoleSensitivities.end() - 1, kind,
                            &RoleSensitivity::kind);
}

/// The ends of a model matter most, and its middle, from three eighths to three quarters, least.
double mlp_rate_at_depth(int layer, int layers) {
  if (layer == layers - 1) return 2.5;
  if (layer == 0) return 1.5;
  if (4 * layer >= 3 * layers) return 1.4;
  return 8 * layer >= 3 * layers ? 0.8 : 1;
}

double quantile(std::vector<double> values, double share) {
  const auto nth = values.begin() + std::lround(share * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, nth);
  return *nth;
}

/// One class may have several matrices in a layer, as shared and routed experts are.
std::string name_without_numbers(std::string name) {
  std::erase_if(name, [](char each) { return each >= '0' && each <= '9'; });
  return name;
}

/// `energies` are those of one role's matrices, by layer.
double usual_energy(const RoleSensitivity& role, const std::vector<double>& energies,
                    std::ptrdiff_t place) {
  // Half of a model's layers may have huge scores, so the median would be one of those.
  if (role.feeds == Feeds::Attention) return quantile(energies, 0.25);
  constexpr std::ptrdiff_t kReach = 2;
  return quantile({energies.begin() + std::max<std::ptrdiff_t>(place - kReach, 0),
                   energies.begin() + std::min(place + kReach + 1, std::ssize(energies))},
                  0.5);
}

double rate_outside_layers(const PlannedTensor& row, double energy, const ModelTraits& model) {
  const WeightClass kind = row.traits.kind;
  const bool is_head = serves_as_head(row.traits, model);
  double rate = kind == WeightClass::Head ? 0 : kEmbeddingRate / energy;
  if (is_head && row.importance) {
    const auto logits = static_cast<double>(row.values->shape().front());
    rate += kLogitRate / logits / (model.logit_divisor * model.logit_divisor);
  } else if (kind == WeightClass::Head) {
    rate += kRateOfHeadWithoutImportance / energy;
  }
  return rate;
}

}  // namespace

std::vector<double> divergence_per_error(std::span<const PlannedTensor> plan,
                                         std::span<const SampledLoss> losses,
                                         const ModelTraits& model) {
  std::vector<double> rates(plan.size());
  // Energies with importance and without it cannot be compared.
  std::map<std::pair<std::string, bool>, std::vector<std::size_t>> rows_by_role;
  for (std::size_t i = 0; i < plan.size(); ++i) {
    if (!std::isnormal(losses[i].energy)) continue;
    if (plan[i].traits.layer < 0) {
      rates[i] = rate_outside_layers(plan[i], losses[i].energy, model);
    } else {
      rows_by_role[{name_without_numbers(plan[i].name), plan[i].importance != nullptr}].push_back(
          i);
    }
  }
  for (auto& [key, rows] : rows_by_role) {
    std::ranges::stable_sort(rows, {}, [&](std::size_t i) { return plan[i].traits.layer; });
    std::vector<double> energies;
    for (const std::size_t i : rows) energies.push_back(losses[i].energy);
    const RoleSensitivity& role = sensitivity_of(plan[rows.front()].traits.kind);
    // Experts that are stored one by one share their layer's rate.
    const double share = 1 / std::max<double>(model.layers, static_cast<double>(rows.size()));
    for (std::ptrdiff_t place = 0; place < std::ssize(rows); ++place) {
      const PlannedTensor& row = plan[rows[place]];
      double rate = role.rate * share;
      if (role.feeds == Feeds::Mlp) rate *= mlp_rate_at_depth(row.traits.layer, model.layers);
      if (row.input_means) rate *= kLeftByBiasCorrection;
      if (row.importance) {
        rate *= std::pow(energies[place] / usual_energy(role, energies, place), role.exponent);
      }
      rates[rows[place]] = rate / energies[place];
    }
  }
  return rates;
}

}  // namespace loadstone::schemes
