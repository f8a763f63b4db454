#include "terminal/heat_map.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "terminal/console.h"
#include "terminal/style.h"
#include "terminal/text.h"

namespace loadstone::cli {
namespace {

constexpr std::size_t kMostRolesInMap = 40;
constexpr std::size_t kWidestRole = 24;
constexpr std::size_t kWidestCell = 3;
constexpr std::size_t kWidthOfFigure = 10;

/// Without colours, the height of the block tells the levels apart.
struct HeatLevel {
  std::string_view block;
  int colour;
};

constexpr auto kHeatLevels = std::to_array<HeatLevel>({{"\u2581", 24},
                                                       {"\u2582", 31},
                                                       {"\u2583", 73},
                                                       {"\u2584", 150},
                                                       {"\u2585", 221},
                                                       {"\u2586", 214},
                                                       {"\u2587", 202},
                                                       {"\u2588", 160}});

std::string repeated(std::string_view text, std::size_t count) {
  std::string all;
  while (count-- > 0) all += text;
  return all;
}

std::string level_cell(const HeatLevel& level, std::size_t width) {
  return coloured(repeated(shows_colours() ? "\u2587" : level.block, width), level.colour);
}

/// Draws the cells of a map that has these errors.
class HeatPalette {
 public:
  explicit HeatPalette(std::span<const double> errors)
      : scale_(errors),
        has_equal_(std::ranges::count(errors, 0.0) != 0),
        has_infinite_(std::ranges::count(errors, HUGE_VAL) != 0) {}

  std::string cell(std::optional<double> error, std::size_t width) const {
    if (!error) return std::string(width, ' ');
    if (*error == 0) return styled("\u00b7", Style::Faint) + std::string(width - 1, ' ');
    if (std::isinf(*error)) return styled(repeated("!", width), Style::Bad);
    const auto level = static_cast<std::size_t>(scale_.heat_of(*error) * kHeatLevels.size());
    return level_cell(kHeatLevels.at(std::min(level, kHeatLevels.size() - 1)), width);
  }

  std::string legend() const {
    std::vector<std::string> parts;
    std::string ramp;
    for (const HeatLevel& level : kHeatLevels) ramp += level_cell(level, 1);
    if (scale_.high > 0)
      parts.push_back(
          fmt::format("{} {} {}", percent_text(scale_.low), ramp, percent_text(scale_.high)));
    if (has_equal_) parts.push_back(cell(0.0, 1) + " equal");
    if (has_infinite_) parts.push_back(cell(HUGE_VAL, 1) + " inf");
    return fmt::to_string(fmt::join(parts, "  "));
  }

 private:
  detail::HeatScale scale_;
  bool has_equal_;
  bool has_infinite_;
};

/// The roles with the greatest errors, if there are too many, in the result's order.
std::vector<const DiffSum*> roles_to_show(const DiffResult& result) {
  std::vector<const DiffSum*> roles;
  roles.reserve(result.roles.size());
  for (const DiffSum& role : result.roles) roles.push_back(&role);
  std::ranges::stable_sort(roles, std::greater(), &DiffSum::relative_error);
  roles.resize(std::min(roles.size(), kMostRolesInMap));
  std::ranges::sort(roles);
  return roles;
}

/// A role outside the layers is its own one cell.
std::vector<const DiffSum*> cells_of(const DiffSum& role, const DiffResult& result) {
  if (role.layer_list.empty()) return {&role};
  std::vector<const DiffSum*> cells;
  for (const DiffSum& cell : result.layer_roles) {
    if (cell.role == role.role && cell.layer_list == role.layer_list) cells.push_back(&cell);
  }
  return cells;
}

/// The lines of one list of layers. Where they do not fit, neighbouring layers share a cell, which
/// shows the worst of them.
class ListMap {
 public:
  ListMap(std::vector<const DiffSum*> layers, std::size_t label_width, const HeatPalette& palette)
      : layers_(std::move(layers)), label_width_(label_width), palette_(palette) {
    const std::size_t taken = label_width + 2 + kWidthOfFigure;
    const std::size_t room = std::max(output_width(), taken + 1) - taken;
    const auto count = static_cast<std::size_t>(layers_.back()->layer - layers_.front()->layer) + 1;
    layers_in_cell_ = (count + room - 1) / room;
    cell_count_ = (count + layers_in_cell_ - 1) / layers_in_cell_;
    cell_width_ = std::min(room / cell_count_, kWidestCell);
  }

  void write_heading() const {
    const std::size_t width = cell_count_ * cell_width_;
    const std::size_t digits = fmt::formatted_size("{}", layers_.back()->layer);
    std::size_t step = 1;
    while (step * cell_width_ < digits + 2) step *= 2;
    std::string ticks;
    for (std::size_t cell = 0; cell < cell_count_; cell += step) {
      const std::string tick = fmt::to_string(layers_.front()->layer + cell * layers_in_cell_);
      if (cell * cell_width_ + tick.size() > width) break;
      ticks.append(cell * cell_width_ - ticks.size(), ' ').append(tick);
    }
    write_line("{}", styled(fmt::format("{}{:<{}}{:>{}}", label(layers_.front()->layer_list), ticks,
                                        width, "all", kWidthOfFigure),
                            Style::Bold));
  }

  void write_row(std::string_view name, std::span<const DiffSum* const> sums,
                 std::string_view figure) const {
    std::vector<std::optional<double>> errors(cell_count_);
    for (const DiffSum* sum : sums) {
      std::optional<double>& worst =
          errors[(sum->layer - layers_.front()->layer) / layers_in_cell_];
      worst = std::max(worst.value_or(0), sum->relative_error);
    }
    std::string line = label(name);
    for (const std::optional<double> error : errors) line += palette_.cell(error, cell_width_);
    write_line("{}{:>{}}", line, figure, figure.empty() ? 0 : kWidthOfFigure);
  }

  void write_layers() const { write_row("whole layer", layers_, ""); }

 private:
  std::string label(std::string_view name) const {
    return fmt::format("{:<{}}  ", elided(escaped(name), label_width_), label_width_);
  }

  std::vector<const DiffSum*> layers_;
  std::size_t label_width_;
  const HeatPalette& palette_;
  std::size_t layers_in_cell_ = 1;
  std::size_t cell_count_ = 1;
  std::size_t cell_width_ = 1;
};

std::vector<const DiffSum*> layers_of_list(const DiffSum& role, const DiffResult& result) {
  if (role.layer_list.empty()) return {&role};
  std::vector<const DiffSum*> layers;
  for (const DiffSum& layer : result.layers) {
    if (layer.layer_list == role.layer_list) layers.push_back(&layer);
  }
  return layers;
}

}  // namespace

void write_heat_map(const DiffResult& result) {
  const std::vector<const DiffSum*> roles = roles_to_show(result);
  std::vector<double> errors;
  std::size_t label_width = std::string_view("whole layer").size();
  for (const DiffSum* role : roles) {
    for (const DiffSum* cell : cells_of(*role, result)) errors.push_back(cell->relative_error);
    label_width = std::max({label_width, role->role.size(), role->layer_list.size()});
  }
  label_width = std::min({label_width, kWidestRole, output_width() / 3 + 1});
  const HeatPalette palette(errors);

  for (std::size_t i = 0; i < roles.size();) {
    const std::string& list = roles[i]->layer_list;
    const ListMap map(layers_of_list(*roles[i], result), label_width, palette);
    if (!list.empty()) map.write_heading();
    for (; i < roles.size() && roles[i]->layer_list == list; ++i) {
      map.write_row(roles[i]->role, cells_of(*roles[i], result),
                    percent_text(roles[i]->relative_error));
    }
    if (!list.empty()) map.write_layers();
    write("\n");
  }
  write_line("{}", palette.legend());
  if (roles.size() < result.roles.size()) {
    write_remark(fmt::format("These are the {} of {} roles with the greatest errors.", roles.size(),
                             grouped(result.roles.size())));
  }
}

}  // namespace loadstone::cli
