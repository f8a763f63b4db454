#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "commands/commands.h"
#include "commands/open_source.h"
#include "loadstone/text.h"
#include "terminal/console.h"
#include "terminal/progress_bar.h"
#include "terminal/table.h"
#include "terminal/text.h"
#include "values/comparison.h"
#include "values/decoding.h"
#include "values/piece_reader.h"

namespace loadstone::cli {
namespace {

struct Report {
  Table rows{{{"name"}, {"difference"}}};
  std::uint64_t different = 0;
  std::uint64_t equal = 0;
  std::uint64_t unreadable = 0;
  double max_absolute = 0;  ///< Among the tensors that count as equal.
  double max_relative = 0;

  void add_difference(const std::string& name, const std::string& what) {
    ++different;
    rows.add({name, what});
  }
  void add_unreadable(const std::string& name, const std::string& why) {
    ++unreadable;
    report_error(fmt::format("cannot compare tensor \"{}\": {}", name, why));
  }
};

bool has_tolerance(const Diff& command) { return command.atol || command.rtol; }

/// With a tolerance, what counts is the values that a weight and its scales stand for.
Checkpoint open_side(const std::string& source, const Diff& command) {
  Checkpoint stored = open_source(source, command.open);
  if (!has_tolerance(command)) return stored;
  const auto stays = [&](const TensorInfo& info) {
    try {
      return !stored.scaling(info.name);
    } catch (const Error&) {
      return true;  // Its parts are compared as they are stored.
    }
  };
  return stored.dequantize({.keep = stays});
}

std::string describe(const TensorInfo& info) {
  return fmt::format("{} {}", info.dtype_name(), to_string(info.shape));
}

/// The index of the value at a row-major position.
Shape index_of(std::uint64_t position, const Shape& shape) {
  Shape index(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) {
    index[axis] = static_cast<std::int64_t>(position % shape[axis]);
  }
  return index;
}

std::string describe(const Comparison& found, const TensorInfo& info) {
  if (found.different == 0) return "equal values";
  const std::string first = to_string(index_of(found.first, info.shape));
  if (!is_decoded(info.dtype)) {
    const std::uint64_t block = dtype_info(info.dtype).block_elements;
    return fmt::format("the bytes of {} of {}, first at {}", grouped(found.different / block),
                       counted(found.compared / block, "block"), first);
  }
  return fmt::format("{} of {}, first at {}; max abs {:.3g}, max rel {:.3g}",
                     grouped(found.different), counted(found.compared, "value"), first,
                     found.max_absolute, found.max_relative);
}

/// Reports what the headers show, and returns the names whose values can be compared.
std::vector<std::string_view> compare_headers(const Diff& command, const Checkpoint& a,
                                              const Checkpoint& b, Report& report) {
  std::vector<std::string_view> comparable;
  for (const TensorInfo& info : a.infos()) {
    if (!b.contains(info.name)) {
      report.add_difference(info.name, "only in A: " + describe(info));
      continue;
    }
    const TensorInfo& other = b.info(info.name);
    if (info.shape != other.shape) {
      report.add_difference(
          info.name, fmt::format("shape {} vs {}", to_string(info.shape), to_string(other.shape)));
    } else if (info.dtype == DType::Unknown || other.dtype == DType::Unknown) {
      const TensorInfo& unknown = info.dtype == DType::Unknown ? info : other;
      report.add_unreadable(info.name,
                            fmt::format("the dtype {} is unknown", unknown.dtype_name()));
    } else if (info.dtype == other.dtype || (is_decoded(info.dtype) && is_decoded(other.dtype))) {
      comparable.push_back(info.name);
    } else if (has_tolerance(command)) {
      report.add_unreadable(info.name,
                            not_decoded_text(is_decoded(info.dtype) ? other.dtype : info.dtype));
    } else {
      report.add_difference(info.name,
                            fmt::format("dtype {} vs {}", info.dtype_name(), other.dtype_name()));
    }
  }
  for (const TensorInfo& info : b.infos()) {
    if (!a.contains(info.name)) report.add_difference(info.name, "only in B: " + describe(info));
  }
  return comparable;
}

void compare_values(const Diff& command, const Checkpoint& a, const Checkpoint& b,
                    const std::vector<std::string_view>& names, Report& report) {
  const Tolerance tolerance{command.atol.value_or(0), command.rtol.value_or(0)};
  PieceReader reader_a(a, names, progress_bar("comparing"));
  PieceReader reader_b(b, names, {});
  for (const std::string_view name : names) {
    const TensorInfo& info_a = a.info(name);
    const TensorInfo& info_b = b.info(name);
    const bool decoded = is_decoded(info_a.dtype);
    Comparison found;
    while (true) {
      const std::optional<Tensor> piece_a = reader_a.next(info_a);
      const std::optional<Tensor> piece_b = reader_b.next(info_b);
      if (!piece_a || !piece_b) break;
      if (decoded) {
        found.add(*piece_a, *piece_b, tolerance);
      } else {
        found.add_blocks(*piece_a, *piece_b);
      }
    }
    if (has_tolerance(command) && !decoded && found.different > 0) {
      report.add_unreadable(info_a.name, "its bytes differ, and " + not_decoded_text(info_a.dtype));
    } else if (!has_tolerance(command) && info_a.dtype != info_b.dtype) {
      report.add_difference(info_a.name, fmt::format("dtype {} vs {}; {}", info_a.dtype_name(),
                                                     info_b.dtype_name(), describe(found, info_a)));
    } else if (found.different > 0) {
      report.add_difference(info_a.name, describe(found, info_a));
    } else {
      ++report.equal;
      report.max_absolute = std::max(report.max_absolute, found.max_absolute);
      report.max_relative = std::max(report.max_relative, found.max_relative);
    }
  }
  reader_a.finish();
  reader_b.finish();
}

Table metadata_table(const Metadata& a, const Metadata& b) {
  // By their text, which is all that some formats keep.
  const auto agree = [&](const std::string& key) {
    return a.contains(key) && b.contains(key) &&
           (a.at(key) == b.at(key) || a.at(key).text() == b.at(key).text());
  };
  const auto cell = [](const Metadata& side, const std::string& key) {
    return side.contains(key) ? brief(side.at(key)) : "(absent)";
  };
  std::set<std::string> keys;
  for (const Metadata* side : {&a, &b}) {
    for (const auto& [key, value] : *side) keys.insert(key);
  }
  Table table({{"metadata"}, {"A"}, {"B"}});
  for (const std::string& key : keys) {
    if (!agree(key)) table.add({key, cell(a, key), cell(b, key)});
  }
  return table;
}

std::string verdict(const Report& report) {
  std::string text = fmt::format("{} different, {} equal", counted(report.different, "tensor"),
                                 grouped(report.equal));
  if (report.max_absolute > 0) {
    text += fmt::format(" within the tolerance (max abs {:.3g}, max rel {:.3g})",
                        report.max_absolute, report.max_relative);
  }
  if (report.unreadable > 0) text += fmt::format(", {} not compared", grouped(report.unreadable));
  return text;
}

}  // namespace

int run(const Diff& command) {
  const Checkpoint a = open_side(command.a, command);
  const Checkpoint b = open_side(command.b, command);
  Report report;
  const std::vector<std::string_view> comparable = compare_headers(command, a, b, report);
  compare_values(command, a, b, comparable, report);

  const auto write_section = [](const Table& table) {
    table.write();
    if (!table.empty()) write("\n");
  };
  report.rows.sort();
  write_section(report.rows);
  write_section(metadata_table(a.metadata(), b.metadata()));
  write_line("{}", verdict(report));
  if (report.unreadable > 0) return kTrouble;
  return report.different > 0 ? kDifferent : kSuccess;
}

}  // namespace loadstone::cli
