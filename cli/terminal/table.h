#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace loadstone::cli {

/// Aligned columns on standard output. Cells are escaped here.
class Table {
 public:
  struct Column {
    std::string heading{};
    bool align_right = false;
  };

  /// Columns without headings make a table without a heading row.
  explicit Table(std::vector<Column> columns);

  /// Missing cells at the end of a row are blank.
  void add(std::vector<std::string> cells);
  /// By the first column, with numbers in it by value: `h.2` comes before `h.10`.
  void sort();
  /// Removes the column with this heading, which must exist, and its cells.
  void remove_column(std::string_view heading);
  /// Of a row in which every cell is as wide as its column.
  std::size_t width() const;
  /// Writes nothing if no row was added.
  void write() const;
  bool empty() const { return rows_.empty(); }

 private:
  void write_row(const std::vector<std::string>& cells) const;

  std::vector<Column> columns_;
  std::vector<std::size_t> widths_;
  std::vector<std::vector<std::string>> rows_;
};

}  // namespace loadstone::cli
