#include "commands/inspect.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>
#include <variant>
#include <vector>

#include "commands/open_source.h"
#include "loadstone/model_config.h"
#include "terminal/console.h"
#include "terminal/cuts.h"
#include "terminal/listing.h"
#include "terminal/progress_bar.h"
#include "terminal/table.h"
#include "terminal/text.h"

namespace loadstone::cli {
namespace {

constexpr std::size_t kMostFilesListed = 4;

void append_cells(const Statistics& statistics, std::vector<std::string>& cells) {
  const auto text = []<class T>(T number) {
    return fmt::format(fmt::runtime(std::floating_point<T> ? "{:.5g}" : "{}"), number);
  };
  for (const Statistics::Number figure : std::initializer_list<Statistics::Number>{
           statistics.min, statistics.max, statistics.mean, statistics.stddev}) {
    cells.push_back(statistics.finite > 0 ? std::visit(text, figure) : "-");
  }
  cells.push_back(grouped(statistics.nan));
  cells.push_back(grouped(statistics.inf));
}

/// For each tensor, or none unless the checkpoint was joined from the files of ranks.
std::vector<std::string> cuts_of(const Checkpoint& checkpoint) {
  std::vector<std::string> cuts;
  for (std::size_t i = 0; i < checkpoint.size(); ++i) {
    const TensorInfo& info = checkpoint.infos()[i];
    if (info.location) continue;
    const std::vector<StoredPart> parts = checkpoint.stored_parts(info.name);
    if (parts.empty()) continue;
    cuts.resize(checkpoint.size());
    cuts[i] = cut_text(info, parts);
  }
  return cuts;
}

Table full_table(const Inspect& command, std::span<const TensorInfo> infos,
                 std::span<const std::string> cuts, const Findings& findings) {
  std::vector<Table::Column> columns = tensor_columns();
  if (!cuts.empty()) columns.push_back({"parts"});
  if (command.stats) {
    for (const char* heading : {"min", "max", "mean", "std", "NaN", "Inf"}) {
      columns.push_back({heading, true});
    }
  }
  if (command.hash) columns.push_back({"sha256"});

  Table table(columns);
  for (std::size_t i = 0; i < infos.size(); ++i) {
    std::vector<std::string> cells = tensor_cells(infos[i]);
    if (!cuts.empty()) cells.push_back(cuts[i]);
    if (command.stats && findings.statistics[i]) append_cells(*findings.statistics[i], cells);
    if (command.hash && findings.sha256[i]) {
      cells.resize(columns.size() - 1, "-");
      cells.push_back(*findings.sha256[i]);
    }
    table.add(std::move(cells));
  }
  table.sort();
  return table;
}

void write_tensors(const Inspect& command, const Checkpoint& checkpoint, const Findings& findings) {
  const std::vector<std::string> cuts = cuts_of(checkpoint);
  const bool reads_values = command.hash || command.stats;
  if (!command.all && !reads_values) return folded_table(checkpoint.infos(), cuts).write_section();
  Table table = full_table(command, checkpoint.infos(), cuts, findings);
  if (reads_values) table.drop_to_fit({"size", "shape", "dtype"});
  table.write_section(Table::Overflow::Wrap);  // Any character may tell one row from the next.
}

/// Tensors, values and bytes, added up.
struct Tally {
  std::uint64_t tensors = 0;
  std::uint64_t values = 0;
  std::uint64_t bytes = 0;

  void add(const TensorInfo& info) {
    ++tensors;
    values += element_count(info.shape);
    bytes += info.bytes;
  }
  std::string text() const {
    return fmt::format("{}, {}, {}", counted(tensors, "tensor"), counted(values, "value"),
                       size_text(bytes));
  }
};

std::vector<std::string> tally_lines(const std::map<std::string_view, Tally>& tallies) {
  std::vector<std::string> lines;
  lines.reserve(tallies.size());
  for (const auto& [key, tally] : tallies)
    lines.push_back(fmt::format("{}: {}", key, tally.text()));
  return lines;
}

std::vector<std::string> file_lines(std::vector<std::string> files, bool all) {
  if (all || files.size() <= kMostFilesListed) return files;
  return {files.front(), fmt::format("... {} more ...", grouped(files.size() - 2)), files.back()};
}

std::vector<std::string> metadata_lines(const Checkpoint& checkpoint, bool all) {
  const bool is_typed = has_typed_metadata(checkpoint);
  const std::optional<std::string_view> file_type = detail::file_type_name(checkpoint.metadata());
  std::vector<std::string> lines;
  for (const auto& [key, value] : checkpoint.metadata()) {
    std::string& line =
        lines.emplace_back(fmt::format("{} = {}", key, all ? value.text() : brief(value)));
    // The quotes around its items show the type of a list of text.
    const bool shows_its_type = value.type_name() == "list:text" && !line.ends_with(" = []");
    if (is_typed && !shows_its_type) line += fmt::format("  ({})", value.type_name());
    if (file_type && key == "general.file_type") line += fmt::format("  {}", *file_type);
  }
  return lines;
}

/// A line for each subfolder. A tensor counts for the longest name that begins its own.
std::vector<std::string> component_lines(const Checkpoint& checkpoint) {
  const std::vector<std::string> names = checkpoint.components();
  std::map<std::string_view, Tally> tallies;
  for (const std::string& name : names) tallies[name];
  for (const TensorInfo& info : checkpoint.infos()) {
    const auto owner = std::find_if(names.rbegin(), names.rend(), [&](const std::string& name) {
      return info.name.starts_with(name + '.');
    });
    if (owner != names.rend()) tallies[*owner].add(info);
  }
  return tally_lines(tallies);
}

Table summary_table(const Checkpoint& checkpoint, const std::optional<std::string>& architecture,
                    bool all) {
  Tally total;
  std::map<std::string_view, Tally> by_dtype;
  std::map<std::string_view, Tally> by_scheme;
  for (const TensorInfo& info : checkpoint.infos()) {
    total.add(info);
    by_dtype[info.dtype_name()].add(info);
    if (!info.quantization.empty()) by_scheme[info.quantization].add(info);
  }

  Table summary({{}, {}});
  const auto add = [&](const char* label, const std::vector<std::string>& lines) {
    for (const std::string& line : lines) summary.add({std::exchange(label, ""), line});
  };
  add("format", {checkpoint.format()});
  if (architecture) add("architecture", {*architecture});
  add("components", component_lines(checkpoint));
  add("files", file_lines(checkpoint.sources(), all));
  add("metadata", metadata_lines(checkpoint, all));
  add("unknown classes", checkpoint.unknown_classes());
  add("dtypes", tally_lines(by_dtype));
  add("quantised", tally_lines(by_scheme));
  add("total", {total.text()});
  return summary;
}

/// Nothing if it is not known. A broken config gives a warning, since the weights do not need it.
std::optional<std::string> architecture_of(const Checkpoint& checkpoint) {
  try {
    return models::detect_architecture(checkpoint);
  } catch (const Error& error) {
    report_warning(error.what());
    return std::nullopt;
  }
}

}  // namespace

bool has_typed_metadata(const Checkpoint& checkpoint) {
  return std::ranges::any_of(checkpoint.metadata(), [&](const auto& entry) {
    return checkpoint.format() == "gguf" ||
           !std::holds_alternative<std::string>(entry.second.value());
  });
}

int run(const Inspect& command) {
  const Checkpoint whole = open_source(command.source, command.open);
  const Checkpoint checkpoint = detail::included_tensors(whole, command.include, show_warning);
  const std::optional<std::string> architecture = architecture_of(whole);
  if (command.html) {
    const auto is_included = [&](const TensorInfo& info) { return checkpoint.contains(info.name); };
    detail::save_inspect_page(whole, is_included, *command.html,
                              {.progress = progress_bar("reading"), .on_warning = show_warning});
  }
  const Findings findings = examine(command, checkpoint);
  if (command.json) {
    write_json(command, checkpoint, architecture, findings);
  } else {
    write_tensors(command, checkpoint, findings);
    summary_table(checkpoint, architecture, command.all).write(Table::Overflow::Wrap);
  }
  if (command.html) report_page(*command.html);
  return kSuccess;
}

}  // namespace loadstone::cli
