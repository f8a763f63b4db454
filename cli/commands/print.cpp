#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "commands/commands.h"
#include "commands/open_source.h"
#include "fail.h"
#include "loadstone/text.h"
#include "loadstone/values.h"
#include "terminal/console.h"
#include "terminal/text.h"
#include "values/cells.h"
#include "values/subscript.h"

namespace loadstone::cli {
namespace {

constexpr std::int64_t kMostInFull = 1000;
constexpr std::int64_t kMostInSummary = 10'000;
constexpr std::int64_t kEdgeItems = 3;
constexpr std::int64_t kValuesPerRead = 4096;
constexpr std::size_t kLineWidth = 100;

/// An axis of the output. An ellipsis stands for what lies between its head and its tail.
struct ShownAxis {
  std::size_t axis = 0;  ///< Of the stored tensor.
  Positions positions{};
  std::int64_t head = 0;
  std::int64_t tail = 0;
};

/// Shows the ends of each axis, as numpy does. If very many axes still leave too much, the outer
/// ones show their first item only.
void summarise(std::vector<ShownAxis>& axes) {
  std::int64_t shown = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    if (axis->head > 2 * kEdgeItems) axis->head = axis->tail = kEdgeItems;
    if (shown * (axis->head + axis->tail) > kMostInSummary) {
      axis->head = 1;
      axis->tail = 0;
    }
    shown *= axis->head + axis->tail;
  }
}

/// Lays values out in nested brackets. It goes over them twice, first to find the widest, so that
/// it need not hold them.
class ArrayPrinter {
 public:
  ArrayPrinter(CellReader reader, std::vector<Positions> picked, std::vector<ShownAxis> axes)
      : reader_(std::move(reader)), cursor_(std::move(picked)), axes_(std::move(axes)) {}

  void print() {
    if (axes_.empty()) return write_line("{}", reader_.read(cursor_).front());
    print_axis(0);
    measuring_ = false;
    column_ = 0;
    print_axis(0);
    write("\n");
  }

 private:
  void print_axis(std::size_t depth) {
    const ShownAxis& axis = axes_[depth];
    const std::int64_t count = axis.positions.count;
    put("[");
    print_items(depth, 0, axis.head);
    if (axis.head + axis.tail < count) {
      separate(depth);
      put("...");
    }
    print_items(depth, count - axis.tail, count);
    put("]");
  }

  void print_items(std::size_t depth, std::int64_t begin, std::int64_t end) {
    const ShownAxis& axis = axes_[depth];
    const bool innermost = depth + 1 == axes_.size();
    for (std::int64_t i = begin; i < end;) {
      cursor_[axis.axis] = {.start = axis.positions[i],
                            .step = axis.positions.step,
                            .count = innermost ? std::min(kValuesPerRead, end - i) : 1};
      if (!innermost) {
        if (i++ > 0) separate(depth);
        print_axis(depth + 1);
        continue;
      }
      for (const std::string& cell : reader_.read(cursor_)) {
        if (i++ > 0) separate(depth);
        width_ = std::max(width_, cell.size());
        put(fmt::format("{:>{}}", cell, width_));
      }
    }
  }

  void separate(std::size_t depth) {
    const std::size_t inner_axes = axes_.size() - depth - 1;
    if (inner_axes == 0 && column_ + 2 + width_ + axes_.size() < kLineWidth) return put(", ");
    put(inner_axes > 1 ? ",\n\n" : ",\n");
    column_ = 0;
    put(std::string(depth + 1, ' '));
  }

  void put(std::string_view text) {
    if (!measuring_) write(text);
    column_ += text.size();
  }

  CellReader reader_;
  std::vector<Positions> cursor_;
  std::vector<ShownAxis> axes_;
  bool measuring_ = true;
  std::size_t width_ = 0;
  std::size_t column_ = 0;
};

}  // namespace

int run(const Print& command) {
  const Checkpoint checkpoint = open_source(command.source, command.open);
  const TensorInfo& info = checkpoint.info(command.name);
  const std::vector<Positions> picked = parse_subscript(command.slice, info.shape);

  Shape shape;
  std::vector<ShownAxis> axes;
  for (std::size_t axis = 0; axis < picked.size(); ++axis) {
    if (picked[axis].drop_axis) continue;
    shape.push_back(picked[axis].count);
    axes.push_back({.axis = axis, .positions = picked[axis], .head = picked[axis].count});
  }
  if (!command.all && element_count(shape) > kMostInFull) summarise(axes);

  if (!info.quantization.empty()) {
    report_warning(fmt::format("\"{}\" is part of a quantised weight ({}); these are stored values",
                               info.name, info.quantization));
  }
  write_line("{}  {}  {}{}", escaped(info.name), escaped(info.dtype_name()), to_string(info.shape),
             shape == info.shape ? "" : " -> " + to_string(shape));
  if (element_count(shape) == 0) {
    write("[]\n");
  } else {
    ArrayPrinter(CellReader(checkpoint, info.name), picked, std::move(axes)).print();
  }
  return kSuccess;
}

}  // namespace loadstone::cli
