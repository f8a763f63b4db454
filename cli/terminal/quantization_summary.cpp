#include "terminal/quantization_summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "terminal/console.h"
#include "terminal/text.h"

namespace loadstone::cli {
namespace {

void write_shares(const QuantizationReport& report) {
  double weights = 0;
  for (const QuantizationReport::Share& share : report.types) {
    weights += static_cast<double>(share.weight_count);
  }
  if (weights == 0) return;
  std::vector<std::string> shares;
  for (const QuantizationReport::Share& share : report.types) {
    const double percent = 100 * static_cast<double>(share.weight_count) / weights;
    shares.push_back(fmt::format("{} {}%", escaped(share.type),
                                 percent < 1 ? "<1" : fmt::format("{:.0f}", percent)));
  }
  write_paragraph(
      fmt::format("{:.2f} bits per weight: {}", report.bits_per_weight, fmt::join(shares, ", ")));
}

void write_fallbacks(std::span<const QuantizationReport::Fallback> fallbacks) {
  if (fallbacks.empty()) return;
  std::set<std::int64_t> row_lengths;
  std::set<std::int64_t> blocks;
  std::map<std::pair<DType, DType>, std::uint64_t> counts;
  for (const QuantizationReport::Fallback& each : fallbacks) {
    row_lengths.insert(each.row_length);
    blocks.insert(dtype_info(each.wanted).block_elements);
    ++counts[{each.wanted, each.dtype}];
  }
  std::vector<std::string> changes;
  changes.reserve(counts.size());
  for (const auto& [dtypes, count] : counts) {
    changes.push_back(fmt::format("{} from {} to {}", grouped(count), to_string(dtypes.first),
                                  to_string(dtypes.second)));
  }
  write_paragraph(fmt::format(
      "{} fell back, since rows of {} do not divide into blocks of {}: {}",
      counted(fallbacks.size(), "tensor"),
      row_lengths.size() > 3 ? "their lengths" : fmt::to_string(fmt::join(row_lengths, " or ")),
      fmt::join(blocks, " or "), fmt::join(changes, ", ")));
}

void write_losses(std::span<const QuantizationReport::Loss> losses) {
  std::vector<std::string> worst;
  for (const QuantizationReport::Loss& loss :
       losses.first(std::min<std::size_t>(losses.size(), 3))) {
    if (loss.relative_error == 0) break;
    worst.push_back(fmt::format("{} {:.3g}% ({})", shortened(loss.name), 100 * loss.relative_error,
                                to_string(loss.dtype)));
  }
  if (!worst.empty())
    write_paragraph(fmt::format("lost most, in a sample of rows: {}", fmt::join(worst, ", ")));
}

}  // namespace

void write_summary(const QuantizationReport& report) {
  write_shares(report);
  write_fallbacks(report.fallbacks);
  write_losses(report.losses);
}

}  // namespace loadstone::cli
