#include "terminal/table.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <numeric>
#include <string_view>
#include <utility>

#include "terminal/console.h"
#include "terminal/text.h"

namespace loadstone::cli {
namespace {

/// A longer cell shifts its own row instead of widening every row.
constexpr std::size_t kWidestColumn = 100;

std::size_t leading_digits(std::string_view text) {
  return std::ranges::find_if(text, [](char c) { return c < '0' || c > '9'; }) - text.begin();
}

bool naturally_less(std::string_view a, std::string_view b) {
  // Skip what they share, but not into a number: of two numbers, the longer is the greater.
  std::size_t shared = std::ranges::mismatch(a, b).in1 - a.begin();
  while (shared > 0 && leading_digits(a.substr(shared - 1, 1)) == 1) --shared;
  a.remove_prefix(shared);
  b.remove_prefix(shared);
  const std::size_t digits_a = leading_digits(a);
  const std::size_t digits_b = leading_digits(b);
  return digits_a > 0 && digits_b > 0 && digits_a != digits_b ? digits_a < digits_b : a < b;
}

}  // namespace

Table::Table(std::vector<Column> columns) : columns_(std::move(columns)) {
  for (const Column& column : columns_) widths_.push_back(column.heading.size());
}

void Table::add(std::vector<std::string> cells) {
  for (std::size_t i = 0; i < cells.size(); ++i) {
    cells[i] = escaped(cells[i]);
    if (cells[i].size() <= kWidestColumn) widths_.at(i) = std::max(widths_.at(i), cells[i].size());
  }
  rows_.push_back(std::move(cells));
}

void Table::sort() {
  std::ranges::sort(rows_, naturally_less,
                    [](const auto& row) -> std::string_view { return row.front(); });
}

void Table::remove_column(std::string_view heading) {
  const auto index = std::ranges::find(columns_, heading, &Column::heading) - columns_.begin();
  const auto remove_from = [index](auto& items) {
    if (index < std::ssize(items)) items.erase(items.begin() + index);
  };
  remove_from(columns_);
  remove_from(widths_);
  std::ranges::for_each(rows_, remove_from);
}

std::size_t Table::width() const {
  const std::size_t gaps = 2 * (widths_.size() - 1);
  return std::accumulate(widths_.begin(), widths_.end(), gaps);
}

void Table::write() const {
  if (rows_.empty()) return;
  if (!columns_.front().heading.empty()) {
    std::vector<std::string> headings(columns_.size());
    std::ranges::transform(columns_, headings.begin(), &Column::heading);
    write_row(headings);
  }
  for (const auto& row : rows_) write_row(row);
}

void Table::write_row(const std::vector<std::string>& cells) const {
  std::string line;
  for (std::size_t i = 0; i < cells.size(); ++i) {
    fmt::format_to(std::back_inserter(line),
                   fmt::runtime(columns_[i].align_right ? "{:>{}}  " : "{:<{}}  "), cells[i],
                   widths_[i]);
  }
  line.erase(line.find_last_not_of(' ') + 1);
  write_line("{}", line);
}

}  // namespace loadstone::cli
