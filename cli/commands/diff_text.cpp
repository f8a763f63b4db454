#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "commands/diff.h"
#include "loadstone/text.h"
#include "terminal/console.h"
#include "terminal/heat_map.h"
#include "terminal/style.h"
#include "terminal/table.h"
#include "terminal/text.h"

namespace loadstone::cli {
namespace {

using DiffRows = std::vector<const TensorDiff*>;

/// So many lines of each kind keep a terminal's report to about a screen, beside the map.
constexpr std::size_t kMostLinesOfKind = 8;

std::string dtype_and_shape(const TensorInfo& info) {
  return fmt::format("{} {}", info.dtype_name(), to_string(info.shape));
}

/// What differs, in words: `only in A: F32 [2]`. Empty if only the values do.
std::string header_difference(const TensorDiff& row) {
  if (!row.b) return "only in A: " + dtype_and_shape(*row.a);
  if (!row.a) return "only in B: " + dtype_and_shape(*row.b);
  if (row.outcome == DiffOutcome::ShapesDiffer)
    return fmt::format("shape {} vs {}", to_string(row.a->shape), to_string(row.b->shape));
  if (row.outcome == DiffOutcome::DTypesDiffer)
    return fmt::format("dtype {} vs {}", row.a->dtype_name(), row.b->dtype_name());
  return "";
}

std::string values_text(const TensorDiff& row) {
  if (row.different == 0) return "equal values";
  const std::string first = to_string(row.first_index);
  return fmt::format("{} of {}, first at {}; max abs {:.3g}, max rel {:.3g}",
                     grouped(row.different), counted(row.compared, "value"), first,
                     row.max_absolute, row.max_relative);
}

bool differs(const TensorDiff& row) {
  return row.outcome != DiffOutcome::Equal && row.outcome != DiffOutcome::NotCompared;
}

std::string cosine_text(std::optional<double> cosine) {
  return cosine ? fmt::format("{:.6f}", *cosine) : "-";
}

/// Writes a table. One that has all its rows has its names in full too.
void end_section(const Table& table, std::size_t left_out, std::string_view noun) {
  if (left_out == 0) return table.write_section(Table::Overflow::Wrap);
  table.write();
  write_remark(fmt::format("and {}; --sort error lists all\n",
                           counted(left_out, fmt::format("more {}", noun))));
}

void write_metadata(std::span<const MetadataDiff> differences, std::size_t most) {
  const auto cell = [](const std::optional<MetadataValue>& value) {
    return value ? brief(*value) : "(absent)";
  };
  most = std::min(most, differences.size());
  Table table({{"metadata"}, {"A"}, {"B"}});
  for (const MetadataDiff& row : differences.first(most))
    table.add({row.key, cell(row.a), cell(row.b)});
  end_section(table, differences.size() - most, "key");
}

/// The tensors that have no error, since one side lacks them or has another shape.
void write_unpaired(const DiffRows& rows, std::size_t most) {
  std::vector<std::string_view> names;
  names.reserve(rows.size());
  for (const TensorDiff* row : rows) names.push_back(row->name);
  std::vector<detail::FoldedName> folded =
      detail::fold_names(names, [&](std::size_t index) { return header_difference(*rows[index]); });
  std::ranges::sort(folded, detail::is_naturally_before, &detail::FoldedName::text);

  // Each kind gets its share of the lines, so that A's many tensors do not hide B's.
  Table table({{"name"}, {"difference"}});
  std::size_t left_out = 0;
  for (const DiffOutcome kind :
       {DiffOutcome::ShapesDiffer, DiffOutcome::OnlyInA, DiffOutcome::OnlyInB}) {
    std::size_t lines = 0;
    for (const auto& [text, first, count] : folded) {
      if (rows[first]->outcome != kind) continue;
      if (lines++ < most) {
        table.add({text, header_difference(*rows[first])});
      } else {
        left_out += count;
      }
    }
  }
  end_section(table, left_out, "tensor");
}

void write_errors(const DiffRows& rows, std::size_t most) {
  most = std::min(most, rows.size());
  Table table(
      {{"name"}, {"error", true}, {"cosine", true}, {"max abs", true}, {"values", true}, {"type"}});
  for (const TensorDiff* row : std::span(rows).first(most)) {
    const std::string_view a = detail::type_name(*row->a);
    const std::string_view b = detail::type_name(*row->b);
    table.add({row->name, percent_text(*row->relative_error), cosine_text(row->cosine),
               fmt::format("{:.3g}", row->max_absolute), grouped(row->different),
               a == b ? std::string(a) : fmt::format("{} vs {}", a, b)});
  }
  table.drop_to_fit({"values", "max abs", "type"});
  end_section(table, rows.size() - most, "tensor");
}

void write_sums(const char* heading, std::span<const DiffSum> sums) {
  Table table({{heading}, {"error", true}, {"cosine", true}, {"tensors", true}});
  for (const DiffSum& sum : sums) {
    const std::string name = sum.role.empty() ? fmt::format("{}.{}", sum.layer_list, sum.layer)
                             : sum.layer_list.empty()
                                 ? sum.role
                                 : fmt::format("{} in {}", sum.role, sum.layer_list);
    table.add({name, percent_text(sum.relative_error), cosine_text(sum.cosine),
               grouped(sum.tensor_count)});
  }
  table.write_section();
}

void write_sum(std::string_view which, const DiffSum& sum) {
  write_paragraph(fmt::format("relative error {}, cosine {}, over {}{}",
                              percent_text(sum.relative_error), cosine_text(sum.cosine),
                              counted(sum.tensor_count, "tensor"), which));
}

/// `with_maxima` adds how far the tensors that count as equal are apart.
std::string verdict(const DiffResult& result, bool with_maxima) {
  std::uint64_t equal = 0;
  double max_absolute = 0;
  double max_relative = 0;
  for (const TensorDiff& row : result.tensors) {
    if (row.outcome != DiffOutcome::Equal) continue;
    ++equal;
    max_absolute = std::max(max_absolute, row.max_absolute);
    max_relative = std::max(max_relative, row.max_relative);
  }
  const std::uint64_t different = std::ranges::count_if(result.tensors, differs);
  std::string text =
      fmt::format("{} different, {} equal", counted(different, "tensor"), grouped(equal));
  if (max_absolute > 0) text += " within the tolerance";
  if (max_absolute > 0 && with_maxima)
    text += fmt::format(" (max abs {:.3g}, max rel {:.3g})", max_absolute, max_relative);
  if (const std::uint64_t rest = result.tensors.size() - equal - different; rest > 0)
    text += fmt::format(", {} not compared", grouped(rest));
  return text;
}

}  // namespace

void write_diff_list(const DiffResult& result) {
  Table table({{"name"}, {"difference"}});
  for (const TensorDiff& row : result.tensors) {
    if (!differs(row)) continue;
    std::string text = header_difference(row);
    if (row.relative_error) text += (text.empty() ? "" : "; ") + values_text(row);
    table.add({row.name, text});
  }
  table.sort();
  table.write_section();
  write_metadata(result.metadata, SIZE_MAX);
  write_line("{}", verdict(result, true));
}

void write_diff_report(const DiffResult& result, bool is_sorted) {
  DiffRows paired;
  DiffRows unpaired;
  for (const TensorDiff& row : result.tensors) {
    if (differs(row)) (row.relative_error ? paired : unpaired).push_back(&row);
  }
  if (!is_sorted) std::ranges::stable_sort(paired, std::greater(), &TensorDiff::relative_error);
  const bool is_whole = is_sorted || !is_terminal();
  const std::size_t most = is_whole ? SIZE_MAX : kMostLinesOfKind;
  write_errors(paired, most);
  write_unpaired(unpaired, most);
  write_metadata(result.metadata, most);

  const bool has_error = result.total.relative_error > 0;
  if (has_error && is_whole) {
    write_sums("layer", result.layers);
    write_sums("role", result.roles);
  }
  if (has_error && is_terminal() && result.total.tensor_count > 1) write_heat_map(result);
  if (has_error) {
    write_sum("", result.total);
    if (result.changed.tensor_count < result.total.tensor_count)
      write_sum(" that changed", result.changed);
  }
  write_line("{}", styled(wrapped(verdict(result, false), output_width()),
                          result.equal ? Style::Good : Style::Bold));
}

}  // namespace loadstone::cli
