#include "ops/convert/quantization_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <set>

#include "core/messages.h"
#include "schemes/compressed_tensors.h"
#include "schemes/ggml/sampled_loss.h"
#include "schemes/repacked.h"
#include "schemes/scaled_weight.h"

namespace loadstone::ops {
namespace {

/// About a hundredth of a small model, and less of a large one.
constexpr schemes::Sampling kReportSampling{
    .share = 1.0 / 100, .least_values = 8192, .most_values = 131072, .runs = 16};

/// As `--quantize` names it, if that makes it.
std::string type_name(const Scaling& scaling) {
  if (scaling.mode == "affine") return fmt::format("mlx-{}", scaling.bits);
  return std::string(schemes::compressed_tensors_type_of(scaling).value_or(scaling.mode));
}

/// One tensor's type and number of weights, which for packed codes are not its dtype and shape.
QuantizationReport::Share share_of_tensor(const engine::Catalog& catalog, std::size_t index) {
  const TensorInfo& info = catalog.info(index);
  QuantizationReport::Share share{std::string(info.dtype_name()), 1,
                                  static_cast<std::uint64_t>(element_count(info.shape))};
  try {
    if (const std::optional<Scaling> scaling = schemes::scaling_of(catalog, index)) {
      share.type = type_name(*scaling);
      share.weight_count = element_count(scaling->shape);
    }
  } catch (const Error& error) {
    // A weight that was kept need not be one that can be decoded. It then counts as it is stored.
    if (error.code() == ErrorCode::Cancelled) throw;
  }
  return share;
}

void add_shares(const engine::Catalog& catalog, QuantizationReport& report) {
  std::map<std::string, QuantizationReport::Share> by_type;
  std::uint64_t bytes = 0;
  std::uint64_t weights = 0;
  for (std::size_t i = 0; i < catalog.size(); ++i) {
    bytes += catalog.info(i).bytes;
    if (catalog.is_part(i)) continue;
    const QuantizationReport::Share own = share_of_tensor(catalog, i);
    QuantizationReport::Share& all = by_type[own.type];
    all = {own.type, all.tensor_count + 1, all.weight_count + own.weight_count};
    weights += own.weight_count;
  }
  for (auto& entry : by_type) report.types.push_back(std::move(entry.second));
  std::ranges::stable_sort(report.types, std::greater(), &QuantizationReport::Share::weight_count);
  if (weights != 0) {
    report.bits_per_weight = 8 * static_cast<double>(bytes) / static_cast<double>(weights);
  }
}

}  // namespace

QuantizationReport report_quantization(const Checkpoint& view,
                                       std::span<const schemes::PlannedTensor> plan,
                                       const ConvertOptions& options) {
  const engine::Catalog& catalog = engine::Catalog::of(view);
  QuantizationReport report;
  add_shares(catalog, report);

  std::map<const engine::Step*, const schemes::PlannedTensor*> by_result;
  for (const schemes::PlannedTensor& row : plan) by_result.emplace(row.result.get(), &row);
  std::vector<schemes::LossQuestion> questions;
  for (std::size_t i = 0; i < catalog.size(); ++i) {
    const auto found = by_result.find(catalog.step(i).get());
    if (found == by_result.end()) continue;
    const schemes::PlannedTensor& row = *found->second;
    const TensorInfo& info = catalog.info(i);
    if (row.dtype != row.wanted) {
      report.fallbacks.push_back({info.name, row.wanted, row.dtype, info.shape.back()});
    }
    if (options.dry_run || row.dtype == row.stored) continue;
    report.losses.push_back({info.name, row.dtype});
    questions.push_back({row.values, row.importance, {row.dtype}});
  }

  const std::vector<schemes::SampledLoss> sampled =
      schemes::sample_losses(questions, kReportSampling, options.threads);
  for (std::size_t i = 0; i < sampled.size(); ++i) {
    const double error = sampled[i].errors.front();
    report.losses[i].relative_error =
        error == 0 || std::isinf(error) ? error : std::sqrt(error / sampled[i].energy);
  }
  std::ranges::stable_sort(report.losses, std::greater(),
                           &QuantizationReport::Loss::relative_error);
  return report;
}

std::string note_of_repacking(const Checkpoint& view) {
  std::size_t count = 0;
  std::set<std::string_view> types;
  for (const engine::StepPtr& step : engine::Catalog::of(view).entries().steps) {
    const schemes::Repacked* repacked = schemes::Repacked::behind(*step);
    if (repacked == nullptr) continue;
    ++count;
    types.insert(repacked->former_type());
  }
  if (count == 0) return {};
  return fmt::format("Repacked without loss from {}: {} tensor{}.", fmt::join(types, " and "),
                     grouped(count), count == 1 ? "" : "s");
}

}  // namespace loadstone::ops
