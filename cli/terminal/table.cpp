#include "terminal/table.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <numeric>
#include <utility>

#include "terminal/console.h"
#include "terminal/style.h"
#include "terminal/text.h"

namespace loadstone::cli {
namespace {

/// In a pipe, a longer cell shifts its own row instead of widening every row.
constexpr std::size_t kWidestColumn = 100;
constexpr std::size_t kNarrowestText = 16;
constexpr std::size_t kRoomForNames = 32;

std::size_t row_width(const std::vector<std::size_t>& widths) {
  return std::accumulate(widths.begin(), widths.end(), 2 * (widths.size() - 1));
}

}  // namespace

Table::Table(std::vector<Column> columns) : columns_(std::move(columns)) {
  for (const Column& column : columns_) widths_.push_back(column.heading.size());
}

void Table::add(std::vector<std::string> cells) {
  for (std::size_t i = 0; i < cells.size(); ++i) {
    cells[i] = escaped(cells[i]);
    if (cells[i].size() <= kWidestColumn || is_terminal())
      widths_.at(i) = std::max(widths_.at(i), std::min(cells[i].size(), output_width()));
  }
  rows_.push_back(std::move(cells));
}

void Table::sort() {
  std::ranges::sort(rows_, detail::is_naturally_before,
                    [](const auto& row) -> std::string_view { return row.front(); });
}

bool Table::drop_to_fit(std::initializer_list<std::string_view> headings) {
  const std::size_t before = columns_.size();
  for (const std::string_view heading : headings) {
    const std::size_t spare = widths_.front() - std::min(widths_.front(), kRoomForNames);
    if (row_width(widths_) - spare <= output_width()) break;
    const auto index = std::ranges::find(columns_, heading, &Column::heading) - columns_.begin();
    const auto remove_from = [index](auto& items) {
      if (index < std::ssize(items)) items.erase(items.begin() + index);
    };
    remove_from(columns_);
    remove_from(widths_);
    std::ranges::for_each(rows_, remove_from);
  }
  return columns_.size() < before;
}

std::vector<std::size_t> Table::fitted_widths() const {
  for (std::size_t count = widths_.size();; --count) {
    std::vector<std::size_t> widths = widths_;
    widths.resize(count);
    while (row_width(widths) > output_width()) {
      std::size_t widest = 0;
      for (std::size_t i = 1; i < count; ++i) {
        if (!columns_[i].stays_whole && widths[i] > widths[widest]) widest = i;
      }
      if (widths[widest] <= kNarrowestText) break;
      --widths[widest];
    }
    if (row_width(widths) <= output_width() || count == 1) return widths;
  }
}

std::string Table::line_of(const std::vector<std::string>& cells,
                           const std::vector<std::size_t>& widths) const {
  std::string line;
  for (std::size_t i = 0; i < std::min(cells.size(), widths.size()); ++i) {
    fmt::format_to(std::back_inserter(line),
                   fmt::runtime(columns_[i].align_right ? "{:>{}}  " : "{:<{}}  "), cells[i],
                   widths[i]);
  }
  line.erase(line.find_last_not_of(' ') + 1);
  return line;
}

std::string Table::lines_of(std::vector<std::string> cells, const std::vector<std::size_t>& widths,
                            Overflow overflow) const {
  cells.resize(widths.size());
  std::string lines;
  for (std::size_t written = 0; written == 0 || !std::ranges::all_of(cells, &std::string::empty);
       ++written) {
    std::vector<std::string> shown;
    for (std::size_t i = 0; i < cells.size(); ++i) {
      const bool wraps = i > 0 || overflow == Overflow::Wrap;
      shown.push_back(wraps ? std::string(first_line_of(cells[i], widths[i]))
                            : elided(cells[i], widths[i]));
      cells[i].erase(0, wraps && !shown.back().empty() ? shown.back().size() : std::string::npos);
    }
    lines += line_of(shown, widths) + '\n';
  }
  return lines;
}

void Table::write(Overflow overflow) const {
  if (rows_.empty()) return;
  const std::vector<std::size_t> widths = fitted_widths();
  std::vector<std::string> headings(columns_.size());
  std::ranges::transform(columns_, headings.begin(), &Column::heading);
  if (!headings.front().empty()) {
    for (std::size_t i = 0; i < widths.size(); ++i) headings[i] = elided(headings[i], widths[i]);
    write_line("{}", styled(line_of(headings, widths), Style::Bold));
  }
  for (const auto& row : rows_)
    cli::write(is_terminal() ? lines_of(row, widths, overflow) : line_of(row, widths) + '\n');
  if (widths.size() < columns_.size()) write_remark("A wider terminal shows more columns.");
}

void Table::write_section(Overflow overflow) const {
  write(overflow);
  if (!rows_.empty()) cli::write("\n");
}

}  // namespace loadstone::cli
