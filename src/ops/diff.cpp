#include "loadstone/diff.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "core/messages.h"
#include "core/stop.h"
#include "io/wait_notices.h"
#include "ops/job_warnings.h"
#include "ops/values/comparison.h"
#include "ops/values/piece_reader.h"

namespace loadstone {
namespace ops {
namespace {

bool has_tolerance(const DiffOptions& options) { return options.atol || options.rtol; }

void check_tolerance(std::string_view name, std::optional<double> tolerance) {
  if (!tolerance || (std::isfinite(*tolerance) && *tolerance >= 0)) return;
  fail(ErrorCode::InvalidArgument, "{} cannot be {}: a tolerance is finite and not negative", name,
       *tolerance);
}

/// With a tolerance, a weight with scales is compared by the values that it stands for.
Checkpoint open_diff_side(const Input& input, const DiffOptions& options, JobWarnings& warnings) {
  Checkpoint stored =
      open(input, {.format = options.format, .limits = options.limits, .stop = options.stop});
  warnings.report_all_of(stored);
  if (!has_tolerance(options)) return stored;
  const auto stays_as_stored = [&](const TensorInfo& info) {
    try {
      return !stored.scaling(info.name);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::Cancelled) throw;
      return true;  // The scheme is not decoded, so the weight's parts are compared one by one.
    }
  };
  return stored.dequantize({.keep = stays_as_stored});
}

std::shared_ptr<const TensorInfo> without_location(TensorInfo info) {
  info.location.reset();
  return std::make_shared<const TensorInfo>(std::move(info));
}

bool are_described_alike(const TensorInfo& a, const TensorInfo& b) {
  return a.dtype_name() == b.dtype_name() && a.shape == b.shape && a.quantization == b.quantization;
}

/// The index of the value at a row-major position.
Shape index_at_position(std::uint64_t position, const Shape& shape) {
  Shape index(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) {
    index[axis] = static_cast<std::int64_t>(position % shape[axis]);
  }
  return index;
}

/// Gives the outcome that the headers decide, or `Equal` if the values must be read.
TensorDiff compare_headers(const TensorInfo& a, const TensorInfo& b) {
  using enum DiffOutcome;
  if (a.shape != b.shape) return {.outcome = ShapesDiffer};
  if (a.dtype == DType::Unknown || b.dtype == DType::Unknown) {
    const TensorInfo& unknown = a.dtype == DType::Unknown ? a : b;
    return {.outcome = NotCompared,
            .reason = fmt::format("the dtype {} is unknown", unknown.dtype_name())};
  }
  return {.outcome = Equal};
}

/// Reads the next tensor of both readers, which `a` and `b` describe, and completes its row.
void compare_values(const TensorInfo& a, PieceReader& reader_a, const TensorInfo& b,
                    PieceReader& reader_b, const DiffOptions& options, TensorDiff& row) {
  const Tolerance tolerance{options.atol.value_or(0), options.rtol.value_or(0)};
  Comparison found;
  while (true) {
    const std::optional<Tensor> piece_a = reader_a.next(a);
    const std::optional<Tensor> piece_b = reader_b.next(b);
    if (!piece_a || !piece_b) break;
    found.add(*piece_a, *piece_b, tolerance);
  }
  row.compared = found.compared;
  row.different = found.different;
  if (found.different > 0) row.first_index = index_at_position(found.first, a.shape);
  row.max_absolute = found.max_absolute;
  row.max_relative = found.max_relative;

  if (!has_tolerance(options) && a.dtype != b.dtype) {
    row.outcome = DiffOutcome::DTypesDiffer;
  } else if (found.different > 0) {
    row.outcome = DiffOutcome::ValuesDiffer;
  }
}

/// Makes all the rows. Whatever they would copy from `a` is left to `describe_side_a`.
std::vector<TensorDiff> compare_tensors(const Checkpoint& a, const Checkpoint& b,
                                        const DiffOptions& options) {
  const std::vector<std::string_view> only_in_b =
      names_where(b, [&](const TensorInfo& info) { return !a.contains(info.name); });
  std::vector<TensorDiff> rows;
  rows.reserve(a.size() + only_in_b.size());
  std::vector<std::string_view> to_read;
  for (const TensorInfo& info : a.infos()) {
    if (!b.contains(info.name)) {
      rows.push_back({.outcome = DiffOutcome::OnlyInA});
      continue;
    }
    const TensorInfo& other = b.info(info.name);
    TensorDiff& row = rows.emplace_back(compare_headers(info, other));
    if (!are_described_alike(info, other)) row.b = without_location(other);
    if (row.outcome == DiffOutcome::Equal) to_read.push_back(info.name);
  }
  for (const std::string_view name : only_in_b) {
    rows.push_back({.name = std::string(name),
                    .outcome = DiffOutcome::OnlyInB,
                    .b = without_location(b.info(name))});
  }

  PieceReader reader_a(a, to_read, {options.threads, options.progress, options.stop});
  PieceReader reader_b(b, std::move(to_read), {.threads = options.threads, .stop = options.stop});
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (rows[i].outcome != DiffOutcome::Equal) continue;
    const TensorInfo& info = a.infos()[i];
    compare_values(info, reader_a, b.info(info.name), reader_b, options, rows[i]);
  }
  reader_a.finish();
  reader_b.finish();
  return rows;
}

/// Gives each of A's rows its name and A's description, which also serves B if B's is alike.
void describe_side_a(const Checkpoint& a, std::vector<TensorDiff>& rows) {
  for (std::size_t i = 0; i < a.size(); ++i) {
    TensorDiff& row = rows[i];
    row.a = without_location(a.infos()[i]);
    row.name = row.a->name;
    if (!row.b && row.outcome != DiffOutcome::OnlyInA) row.b = row.a;
  }
}

std::vector<MetadataDiff> compare_metadata(const Metadata& a, const Metadata& b) {
  const auto value_in = [](const Metadata& side, const std::string& key) {
    return side.contains(key) ? std::optional(side.at(key)) : std::nullopt;
  };
  std::set<std::string> keys;
  for (const Metadata* side : {&a, &b}) {
    for (const auto& [key, value] : *side) keys.insert(key);
  }
  std::vector<MetadataDiff> differences;
  for (const std::string& key : keys) {
    MetadataDiff row{key, value_in(a, key), value_in(b, key)};
    // Some formats keep only a value's text, so values with the same text agree.
    const bool agree = row.a && row.b && (*row.a == *row.b || row.a->text() == row.b->text());
    if (!agree) differences.push_back(std::move(row));
  }
  return differences;
}

}  // namespace
}  // namespace ops

DiffResult diff(const Input& a, const Input& b, const DiffOptions& options) {
  ops::check_tolerance("atol", options.atol);
  ops::check_tolerance("rtol", options.rtol);
  const StopScope scope(options.stop);  // The configs may come from a server.
  const io::WaitScope waits(options.on_warning);
  ops::JobWarnings warnings(options.on_warning);
  DiffResult result;
  const Checkpoint side_a = ops::open_diff_side(a, options, warnings);
  {
    const Checkpoint side_b = ops::open_diff_side(b, options, warnings);
    result.tensors = ops::compare_tensors(side_a, side_b, options);
    result.metadata = ops::compare_metadata(side_a.metadata(), side_b.metadata());
  }
  // B is closed first, so that the copies of A's descriptions reuse the memory of B's index.
  ops::describe_side_a(side_a, result.tensors);
  result.equal = std::ranges::all_of(
      result.tensors, [](const TensorDiff& row) { return row.outcome == DiffOutcome::Equal; });
  return result;
}

}  // namespace loadstone
