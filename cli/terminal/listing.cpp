#include "terminal/listing.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "loadstone/text.h"
#include "terminal/text.h"

namespace loadstone::cli {
namespace {

/// Stages, blocks, layers and experts: no model nests deeper.
constexpr int kMostFoldedNumbers = 4;

struct Row {
  const TensorInfo* first = nullptr;
  std::string_view head;  ///< The start of the name, which has not been folded yet.
  std::string tail;       ///< The rest.
  std::string_view cut;
  std::uint64_t count = 1;
};

bool is_number(std::string_view part) {
  return !part.empty() && part.size() < 10 && (part == "0" || part.front() != '0') &&
         part.find_first_not_of("0123456789") == std::string_view::npos;
}

/// Takes the last number out of the head, and moves what follows it to the tail.
std::optional<int> take_last_number(Row& row) {
  const std::string_view head = row.head;
  for (std::size_t end = head.size(); end > 0;) {
    const std::size_t begin = head.rfind('.', end - 1) + 1;
    if (const std::string_view part = head.substr(begin, end - begin); is_number(part)) {
      row.head = head.substr(0, begin);
      row.tail.insert(0, head.substr(end));
      return std::stoi(std::string(part));
    }
    end = begin == 0 ? 0 : begin - 1;
  }
  return std::nullopt;
}

/// `7`, `{0..11}`, `{0,2,4..9}`
std::string numbers_text(std::vector<int> numbers) {
  if (numbers.size() <= 1) return fmt::to_string(fmt::join(numbers, ""));
  std::ranges::sort(numbers);
  std::vector<std::string> runs;
  for (std::size_t begin = 0, end = 1; begin < numbers.size(); begin = end++) {
    while (end < numbers.size() && numbers[end] == numbers[end - 1] + 1) ++end;
    runs.push_back(end - begin == 1 ? fmt::to_string(numbers[begin])
                                    : fmt::format("{}..{}", numbers[begin], numbers[end - 1]));
  }
  return fmt::format("{{{}}}", fmt::join(runs, ","));
}

/// Merges the rows that differ only in their last unfolded number.
std::vector<Row> fold_last_number(std::vector<Row> rows) {
  std::vector<Row> merged;
  std::vector<std::vector<int>> numbers;
  std::unordered_map<std::string, std::size_t> places;
  for (Row& row : rows) {
    const std::optional<int> number = take_last_number(row);
    std::size_t place = merged.size();
    if (number) {
      std::string key =
          fmt::format("{} {} {} {} {}{}", row.cut, row.first->dtype_name(),
                      fmt::join(row.first->shape, ","), row.head.size(), row.head, row.tail);
      place = places.try_emplace(std::move(key), place).first->second;
    }
    if (place < merged.size()) {
      merged[place].count += row.count;
    } else {
      merged.push_back(std::move(row));
      numbers.emplace_back();
    }
    if (number) numbers[place].push_back(*number);
  }
  for (std::size_t i = 0; i < merged.size(); ++i) {
    merged[i].tail.insert(0, numbers_text(std::move(numbers[i])));
  }
  return merged;
}

}  // namespace

std::uint64_t total_bytes(std::span<const TensorInfo> infos) {
  std::uint64_t total = 0;
  for (const TensorInfo& info : infos) total += info.bytes;
  return total;
}

std::string totals_text(std::span<const TensorInfo> infos) {
  return fmt::format("{}, {}", counted(infos.size(), "tensor"), size_text(total_bytes(infos)));
}

std::vector<Table::Column> tensor_columns() {
  return {{"name"}, {"dtype"}, {"shape"}, {"size", true}};
}

std::vector<std::string> tensor_cells(const TensorInfo& info) {
  return {info.name, std::string(info.dtype_name()), to_string(info.shape), size_text(info.bytes)};
}

Table folded_table(std::span<const TensorInfo> infos, std::span<const std::string> cuts) {
  std::vector<Row> rows;
  rows.reserve(infos.size());
  for (std::size_t i = 0; i < infos.size(); ++i) {
    rows.push_back({&infos[i], infos[i].name, "", cuts.empty() ? std::string_view() : cuts[i]});
  }
  for (int i = 0; i < kMostFoldedNumbers; ++i) rows = fold_last_number(std::move(rows));

  std::vector<Table::Column> columns = tensor_columns();
  if (!cuts.empty()) columns.push_back({"parts"});
  if (rows.size() < infos.size()) columns.push_back({"count", true});
  Table table(std::move(columns));
  for (const Row& row : rows) {
    std::vector<std::string> cells = tensor_cells(*row.first);
    cells.front() = std::string(row.head) + row.tail;
    if (!cuts.empty()) cells.emplace_back(row.cut);
    if (row.count > 1) cells.push_back("x " + grouped(row.count));
    table.add(std::move(cells));
  }
  table.sort();
  return table;
}

}  // namespace loadstone::cli
