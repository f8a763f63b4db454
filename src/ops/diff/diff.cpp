#include "loadstone/diff.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <set>
#include <utility>

#include "core/messages.h"
#include "core/stop.h"
#include "io/wait_notices.h"
#include "loadstone/display.h"
#include "ops/diff/as_model.h"
#include "ops/diff/hint.h"
#include "ops/diff/sums.h"
#include "ops/html/diff_page.h"
#include "ops/job_warnings.h"
#include "ops/values/comparison.h"
#include "ops/values/decoding.h"
#include "ops/values/piece_reader.h"

namespace loadstone {
namespace ops {
namespace {

constexpr auto kRowOrders = std::to_array<std::string_view>({"name", "error"});

bool compares_by_value(const DiffOptions& options) {
  return options.atol || options.rtol || options.as_model;
}

void check_tolerance(std::string_view name, std::optional<double> tolerance) {
  if (!tolerance || (std::isfinite(*tolerance) && *tolerance >= 0)) return;
  fail(ErrorCode::InvalidArgument, "{} cannot be {}: a tolerance is finite and not negative", name,
       *tolerance);
}

void check_diff_usage(const DiffOptions& options) {
  check_tolerance("atol", options.atol);
  check_tolerance("rtol", options.rtol);
  if (options.sort.empty() || std::ranges::count(kRowOrders, options.sort) != 0) return;
  fail(ErrorCode::InvalidArgument, "--sort: unknown order {}{}", in_quotes(options.sort),
       detail::among_choices(options.sort, "orders", kRowOrders));
}

/// The views that are compared name by name. `page` may be null.
DiffSides open_diff_sides(const Input& a, const Input& b, const DiffOptions& options,
                          html::DiffPage* page) {
  JobWarnings warnings(options.on_warning);
  const auto open_side = [&](const Input& input) {
    Checkpoint stored =
        open(input, {.format = options.format, .limits = options.limits, .stop = options.stop});
    warnings.report_all_of(stored);
    if (page != nullptr) page->add_side(stored);
    return stored;
  };
  DiffSides stored{open_side(a), open_side(b)};
  if (options.as_model) return in_one_convention(stored, options.stop, warnings);
  if (!compares_by_value(options)) return stored;
  return {with_scales_applied(stored.a), with_scales_applied(stored.b)};
}

/// What a row says of a side's tensor.
std::shared_ptr<const TensorInfo> description_in_row(const Checkpoint& side, TensorInfo info) {
  info.quantization = scheme_of_values(side, info);
  info.location.reset();
  return std::make_shared<const TensorInfo>(std::move(info));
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

/// Counters, masks and the codes of a weight that is not decoded would swamp the weights in a sum.
bool counts_in_sums(const TensorInfo& info) {
  const DTypeKind kind = dtype_info(info.dtype).kind;
  return info.quantization.empty() && kind != DTypeKind::Bool && kind != DTypeKind::Signed &&
         kind != DTypeKind::Unsigned;
}

/// Makes the rows and the sums. Whatever a row would copy from A is left to `describe_side_a`.
class TensorComparer {
 public:
  /// `roles` are A's. `page` may be null.
  TensorComparer(const DiffSides& sides, const models::Roles& roles, const DiffOptions& options,
                 html::DiffPage* page)
      : a_(sides.a), b_(sides.b), roles_(roles), options_(options), page_(page) {}

  void run(DiffResult& result) {
    std::vector<std::string_view> to_read = compare_all_headers(result.tensors);
    PieceReader reader_a(a_, to_read, {options_.threads, options_.progress, options_.stop});
    PieceReader reader_b(b_, std::move(to_read),
                         {.threads = options_.threads, .stop = options_.stop});
    for (std::size_t i = 0; i < a_.size(); ++i) {
      if (result.tensors[i].outcome == DiffOutcome::Equal)
        compare_values(i, reader_a, reader_b, result.tensors[i]);
    }
    reader_a.finish();
    reader_b.finish();
    sums_.finish(roles_, result);
  }

 private:
  /// Returns the names whose values must be read.
  std::vector<std::string_view> compare_all_headers(std::vector<TensorDiff>& rows) const {
    const auto is_only_in_b = [&](const TensorInfo& info) { return !a_.contains(info.name); };
    const auto only_in_b =
        static_cast<std::size_t>(std::ranges::count_if(b_.infos(), is_only_in_b));
    rows.reserve(a_.size() + only_in_b);
    std::vector<std::string_view> to_read;
    for (const TensorInfo& info : a_.infos()) {
      if (!b_.contains(info.name)) {
        rows.push_back({.outcome = DiffOutcome::OnlyInA});
        continue;
      }
      const TensorInfo& other = b_.info(info.name);
      TensorDiff& row = rows.emplace_back(compare_headers(info, other));
      if (info.dtype_name() != other.dtype_name() || info.shape != other.shape ||
          scheme_of_values(a_, info) != scheme_of_values(b_, other)) {
        row.b = description_in_row(b_, other);
      }
      if (row.outcome == DiffOutcome::Equal) to_read.push_back(info.name);
    }
    if (only_in_b == 0) return to_read;
    const models::Roles roles_of_b((models::Model(b_)));
    for (std::size_t i = 0; i < b_.size(); ++i) {
      if (!is_only_in_b(b_.infos()[i])) continue;
      rows.push_back({.name = b_.infos()[i].name,
                      .outcome = DiffOutcome::OnlyInB,
                      .b = description_in_row(b_, b_.infos()[i]),
                      .role = roles_of_b.of(i).name,
                      .layer = roles_of_b.places[i].layer});
    }
    return to_read;
  }

  /// Reads the next tensor of both readers, which has this index in A, and completes its row.
  void compare_values(std::size_t index, PieceReader& reader_a, PieceReader& reader_b,
                      TensorDiff& row) {
    const TensorInfo& a = a_.infos()[index];
    const TensorInfo& b = b_.info(a.name);
    const Tolerance tolerance{options_.atol.value_or(0), options_.rtol.value_or(0)};
    Comparison found;
    while (true) {
      const std::optional<Tensor> piece_a = reader_a.next(a);
      const std::optional<Tensor> piece_b = reader_b.next(b);
      if (!piece_a || !piece_b) break;
      const Tensor values_a = reader_a.widened(*piece_a);
      const bool is_copy = a.dtype == b.dtype &&
                           std::memcmp(piece_a->data(), piece_b->data(), piece_a->bytes()) == 0;
      const Tensor values_b = is_copy ? values_a : reader_b.widened(*piece_b);
      found.add(values_a, values_b, tolerance);
      if (page_ != nullptr) page_->add_pieces(values_a, values_b);
    }
    if (page_ != nullptr) page_->end_tensor(index, roles_);
    if (counts_in_sums(a) && counts_in_sums(b)) sums_.add(roles_.places[index], found);

    row.compared = found.compared;
    row.different = found.different;
    if (found.different > 0) row.first_index = index_at_position(found.first, a.shape);
    row.max_absolute = found.max_absolute;
    row.max_relative = found.max_relative;
    row.relative_error = found.norms.relative_error();
    row.cosine = found.norms.cosine();
    if (!compares_by_value(options_) && a.dtype != b.dtype) {
      row.outcome = DiffOutcome::DTypesDiffer;
    } else if (found.different > 0) {
      row.outcome = DiffOutcome::ValuesDiffer;
    }
  }

  const Checkpoint& a_;
  const Checkpoint& b_;
  const models::Roles& roles_;
  const DiffOptions& options_;
  html::DiffPage* page_;
  DiffSums sums_;
};

/// Gives each of A's rows its name, its role and A's description, which also serves B if B's is
/// alike.
void describe_side_a(const Checkpoint& a, const models::Roles& roles,
                     std::vector<TensorDiff>& rows) {
  for (std::size_t i = 0; i < a.size(); ++i) {
    TensorDiff& row = rows[i];
    row.a = description_in_row(a, a.infos()[i]);
    row.name = row.a->name;
    row.role = roles.of(i).name;
    row.layer = roles.places[i].layer;
    if (!row.b && row.outcome != DiffOutcome::OnlyInA) row.b = row.a;
  }
}

/// By error, the rows that have none come last.
void sort_rows(std::vector<TensorDiff>& rows, bool by_error) {
  std::ranges::sort(rows, [&](const TensorDiff& left, const TensorDiff& right) {
    if (by_error && left.relative_error != right.relative_error)
      return left.relative_error > right.relative_error;
    return detail::is_naturally_before(left.name, right.name);
  });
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

std::string_view to_string(DiffOutcome outcome) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"equal", "only_in_a", "only_in_b", "shapes_differ",
                                       "dtypes_differ", "values_differ", "not_compared"});
  return kNames.at(static_cast<std::size_t>(outcome));
}

DiffResult diff(const Input& a, const Input& b, const DiffOptions& options) {
  ops::check_diff_usage(options);
  const StopScope scope(options.stop);  // The configs may come from a server.
  const io::WaitScope waits(options.on_warning);
  const auto page = options.html ? std::make_unique<ops::html::DiffPage>(*options.html) : nullptr;
  std::optional<ops::DiffSides> sides = ops::open_diff_sides(a, b, options, page.get());
  const models::Model model_a(sides->a);
  const models::Roles roles(model_a);

  DiffResult result;
  ops::TensorComparer(*sides, roles, options, page.get()).run(result);
  result.metadata = ops::compare_metadata(sides->a.metadata(), sides->b.metadata());
  result.equal = std::ranges::all_of(
      result.tensors, [](const TensorDiff& row) { return row.outcome == DiffOutcome::Equal; });
  if (!result.equal && !options.as_model)
    result.note =
        ops::hint_of_as_model(model_a, sides->b, result.tensors, ops::compares_by_value(options));
  // B is closed first, so that the copies of A's descriptions reuse the memory of B's index.
  sides.reset();
  ops::describe_side_a(model_a.checkpoint(), roles, result.tensors);
  if (page) page->write(result, roles);
  if (!options.sort.empty()) ops::sort_rows(result.tensors, options.sort == "error");
  return result;
}

}  // namespace loadstone
