#include "loadstone/diff.h"

#include <fmt/format.h>

#include <algorithm>

#include "commands/commands.h"
#include "loadstone/text.h"
#include "terminal/console.h"
#include "terminal/progress_bar.h"
#include "terminal/table.h"
#include "terminal/text.h"

namespace loadstone::cli {
namespace {

/// The figures of the last line.
struct DiffTotals {
  std::uint64_t different = 0;
  std::uint64_t equal = 0;
  std::uint64_t not_compared = 0;
  double max_absolute = 0;  ///< Among the tensors that count as equal.
  double max_relative = 0;
};

std::string dtype_and_shape(const TensorInfo& info) {
  return fmt::format("{} {}", info.dtype_name(), to_string(info.shape));
}

std::string values_text(const TensorDiff& row) {
  if (row.different == 0) return "equal values";
  const std::string first = to_string(row.first_index);
  return fmt::format("{} of {}, first at {}; max abs {:.3g}, max rel {:.3g}",
                     grouped(row.different), counted(row.compared, "value"), first,
                     row.max_absolute, row.max_relative);
}

std::string difference_text(const TensorDiff& row) {
  switch (row.outcome) {
    case DiffOutcome::OnlyInA:
      return "only in A: " + dtype_and_shape(*row.a);
    case DiffOutcome::OnlyInB:
      return "only in B: " + dtype_and_shape(*row.b);
    case DiffOutcome::ShapesDiffer:
      return fmt::format("shape {} vs {}", to_string(row.a->shape), to_string(row.b->shape));
    case DiffOutcome::DTypesDiffer:
      return fmt::format("dtype {} vs {}; {}", row.a->dtype_name(), row.b->dtype_name(),
                         values_text(row));
    default:
      return values_text(row);
  }
}

Table metadata_table(const std::vector<MetadataDiff>& differences) {
  const auto cell = [](const std::optional<MetadataValue>& value) {
    return value ? brief(*value) : "(absent)";
  };
  Table table({{"metadata"}, {"A"}, {"B"}});
  for (const MetadataDiff& row : differences) table.add({row.key, cell(row.a), cell(row.b)});
  return table;
}

std::string verdict(const DiffTotals& totals) {
  std::string text = fmt::format("{} different, {} equal", counted(totals.different, "tensor"),
                                 grouped(totals.equal));
  if (totals.max_absolute > 0) {
    text += fmt::format(" within the tolerance (max abs {:.3g}, max rel {:.3g})",
                        totals.max_absolute, totals.max_relative);
  }
  if (totals.not_compared > 0) {
    text += fmt::format(", {} not compared", grouped(totals.not_compared));
  }
  return text;
}

}  // namespace

int run(const Diff& command) {
  DiffOptions options = command.options;
  options.progress = progress_bar("comparing");
  options.on_warning = show_warning;
  const DiffResult result = diff(command.a, command.b, options);

  DiffTotals totals;
  Table differences({{"name"}, {"difference"}});
  for (const TensorDiff& row : result.tensors) {
    if (row.outcome == DiffOutcome::Equal) {
      ++totals.equal;
      totals.max_absolute = std::max(totals.max_absolute, row.max_absolute);
      totals.max_relative = std::max(totals.max_relative, row.max_relative);
    } else if (row.outcome == DiffOutcome::NotCompared) {
      ++totals.not_compared;
      report_error(fmt::format("cannot compare tensor \"{}\": {}", row.name, row.reason));
    } else {
      ++totals.different;
      differences.add({row.name, difference_text(row)});
    }
  }

  const auto write_section = [](const Table& table) {
    table.write();
    if (!table.empty()) write("\n");
  };
  differences.sort();
  write_section(differences);
  write_section(metadata_table(result.metadata));
  write_line("{}", verdict(totals));
  if (totals.not_compared > 0) return kTrouble;
  return result.equal ? kSuccess : kDifferent;
}

}  // namespace loadstone::cli
