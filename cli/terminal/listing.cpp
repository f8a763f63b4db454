#include "terminal/listing.h"

#include <fmt/format.h>

#include <string_view>
#include <utility>

#include "loadstone/text.h"
#include "terminal/text.h"

namespace loadstone::cli {

std::uint64_t total_bytes(std::span<const TensorInfo> infos) {
  std::uint64_t total = 0;
  for (const TensorInfo& info : infos) total += info.bytes;
  return total;
}

std::string totals_text(std::span<const TensorInfo> infos) {
  return fmt::format("{}, {}", counted(infos.size(), "tensor"), size_text(total_bytes(infos)));
}

std::vector<Table::Column> tensor_columns() {
  return {{"name"}, {"dtype"}, {.heading = "shape", .stays_whole = true}, {"size", true}};
}

std::vector<std::string> tensor_cells(const TensorInfo& info) {
  return {info.name, std::string(info.dtype_name()), to_string(info.shape), size_text(info.bytes)};
}

Table folded_table(std::span<const TensorInfo> infos, std::span<const std::string> cuts) {
  std::vector<std::string_view> names;
  names.reserve(infos.size());
  for (const TensorInfo& info : infos) names.push_back(info.name);
  const std::vector<detail::FoldedName> rows = detail::fold_names(names, [&](std::size_t i) {
    return fmt::format("{} {} {}", cuts.empty() ? "" : cuts[i], infos[i].dtype_name(),
                       fmt::join(infos[i].shape, ","));
  });

  std::vector<Table::Column> columns = tensor_columns();
  if (!cuts.empty()) columns.push_back({"parts"});
  if (rows.size() < infos.size()) columns.push_back({"count", true});
  Table table(std::move(columns));
  for (const auto& [text, first, count] : rows) {
    std::vector<std::string> cells = tensor_cells(infos[first]);
    cells.front() = text;
    if (!cuts.empty()) cells.push_back(cuts[first]);
    if (count > 1) cells.push_back("x " + grouped(count));
    table.add(std::move(cells));
  }
  table.sort();
  return table;
}

}  // namespace loadstone::cli
