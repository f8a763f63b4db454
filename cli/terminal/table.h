#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace loadstone::cli {

/// Aligned columns on standard output. Cells are escaped here. On a terminal the table is made to
/// fit the width; anywhere else every cell is whole.
class Table {
 public:
  struct Column {
    std::string heading{};
    bool align_right = false;
    bool stays_whole = align_right;  ///< A figure that was cut would be a wrong one.
  };

  /// What becomes of a first cell that is too long for a terminal. Other cells always wrap.
  enum class Overflow : std::uint8_t { Elide, Wrap };

  /// Columns without headings make a table without a heading row.
  explicit Table(std::vector<Column> columns);

  /// Missing cells at the end of a row are blank.
  void add(std::vector<std::string> cells);
  /// By the first column, with numbers in it by value: `h.2` comes before `h.10`.
  void sort();
  /// Removes these columns, one after another, while the rest would leave the first too little of
  /// the terminal. Returns whether it removed any.
  bool drop_to_fit(std::initializer_list<std::string_view> headings);
  /// Writes nothing if no row was added.
  void write(Overflow overflow = Overflow::Elide) const;
  /// The same, and then an empty line.
  void write_section(Overflow overflow = Overflow::Elide) const;

 private:
  /// One for each column that is shown. Those at the end are left out if nothing else helps.
  std::vector<std::size_t> fitted_widths() const;
  std::string line_of(const std::vector<std::string>& cells,
                      const std::vector<std::size_t>& widths) const;
  /// The row's lines, each with its line end.
  std::string lines_of(std::vector<std::string> cells, const std::vector<std::size_t>& widths,
                       Overflow overflow) const;

  std::vector<Column> columns_;
  std::vector<std::size_t> widths_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace loadstone::cli
