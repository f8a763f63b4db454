#include "bind/planner.h"

#include <algorithm>

#include "core/align.h"
#include "core/messages.h"
#include "loadstone/display.h"

namespace loadstone::binding {
namespace {

/// The faults of one kind. Tensors that differ only in numbers, and have the same fault, share a
/// line.
struct FaultList {
  std::vector<std::string_view> names;
  std::vector<std::string> texts;  ///< Each has its tensor's name, `in_quotes`.

  void add(std::string_view name, std::string text) {
    names.push_back(name);
    texts.push_back(std::move(text));
  }

  /// A fault's text, with other words in the place of the tensor's name.
  std::string text_about(std::size_t index, std::string_view subject) const {
    std::string text = texts[index];
    const std::string name = in_quotes(names[index]);
    const std::size_t place = text.find(name);
    return place == std::string::npos ? text : text.replace(place, name.size(), subject);
  }

  /// The first lines suggest those of `candidates` that are nearest to their first name.
  std::string lines(std::string_view kind, std::span<const std::string_view> candidates) const {
    constexpr std::size_t kMostWithSuggestions = 20;
    const std::vector<detail::FoldedName> all =
        detail::fold_names(names, [&](std::size_t index) { return text_about(index, "\n"); });
    std::string lines;
    std::uint64_t named = 0;
    for (std::size_t i = 0; i < std::min(all.size(), kMostNamed); ++i) {
      const auto& [folded, first, count] = all[i];
      lines += fmt::format("\n  {}: {}{}", kind, text_about(first, in_quotes(folded)),
                           i < kMostWithSuggestions ? did_you_mean(names[first], candidates) : "");
      named += count;
    }
    if (named < names.size())
      lines += fmt::format("\n  {}: {} more", kind, grouped(names.size() - named));
    return lines;
  }
};

}  // namespace

Planner::Planner(const Supplier& other) : Supplier(other.checkpoint(), other.options()) {
  for (std::size_t index = 0; index < catalog().size(); ++index) {
    if (other.is_used(index)) mark_used(index);
  }
}

std::uint64_t planned_bytes(const PlannedLoads& loads) {
  std::uint64_t bytes = 0;
  for (const auto& [key, planned] : loads) bytes += planned.info().bytes;
  return bytes;
}

std::uint64_t Planner::plan_untouched(const Checkpoint& checkpoint, const LoadOptions& options,
                                      const std::function<void(const Scope&)>& make) {
  const auto planner = std::make_shared<Planner>(Loader(checkpoint, options));
  planner->has_memory_ = false;
  return planned_bytes(planner->plan([&] { make(Scope(planner, "")); }, ""));
}

Tensor Planner::get(const TensorRequest& request) {
  const std::lock_guard lock(mutex_);
  const std::optional<std::size_t> index = catalog().find(request.name);
  if (!index) {
    faults_.try_emplace(request.name, Fault{ErrorCode::TensorNotFound, ""});
    return stand_in_for_fault(request, nullptr);
  }
  mark_used(*index);
  std::optional<PlannedLoad> planned;
  try {
    planned = plan_load(*index, request);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::Cancelled) throw;
    faults_.try_emplace(request.name, Fault{error.code(), error.what()});
    return stand_in_for_fault(request, &catalog().info(*index));
  }
  mark_used(*planned);
  if (const auto fault = shape_fault(planned->info().shape, request.expected)) {
    faults_.try_emplace(
        request.name,
        Fault{ErrorCode::ShapeMismatch, fmt::format("{}: {}", in_quotes(request.name), *fault)});
    return stand_in_for_fault(request, &planned->info());
  }
  if (const auto [entry, is_new] = loads_.try_emplace(planned->key(), *planned); !is_new) {
    ++entry->second.requests;
  }
  return stand_in(planned->info().dtype, planned->info().shape);
}

// The plan's own check comes at its end, and names everything at once.
void Planner::check_all_used(const std::string& prefix, const Selector& ignored) {
  ignore(prefix, ignored);
}

// Real memory that costs nothing until it is written, so that a constructor may do anything to it.
Tensor Planner::stand_in(DType dtype, const Shape& shape) {
  const std::uint64_t bytes = byte_count(dtype, shape);
  if (!has_memory_) {
    alignas(kTensorAlignment) static constexpr std::byte kNeverRead{};
    return Tensor::wrap(Buffer(&kNeverRead, bytes), dtype, shape);
  }
  if (!zeros_ || zeros_->size() - zeros_used_ < bytes) {
    zeros_ =
        std::make_shared<io::Pages>(io::Pages::zeros(std::max<std::uint64_t>(bytes, 16 * kMiB)));
    zeros_used_ = 0;
  }
  const std::byte* first = zeros_->data() + zeros_used_;
  zeros_used_ += round_up(bytes, kTensorAlignment);
  return Tensor::wrap(Buffer(first, bytes, zeros_), dtype, shape);
}

Tensor Planner::stand_in_for_fault(const TensorRequest& request, const TensorInfo* stored) {
  Shape shape = request.expected.shape.value_or(stored != nullptr ? stored->shape : Shape{1});
  const bool same_rank = stored != nullptr && stored->shape.size() == shape.size();
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] < 0) shape[axis] = same_rank ? stored->shape[axis] : 1;
  }
  return stand_in(request.options.dtype.value_or(options().dtype.value_or(DType::F32)), shape);
}

PlannedLoads Planner::plan(const std::function<void()>& make, const std::string& prefix) {
  try {
    make();
  } catch (const std::exception&) {
    throw_faults(unused(prefix), false);  // A stand-in for a faulty tensor is the likelier cause.
    throw;
  }
  throw_faults(unused(prefix), true);
  return std::move(loads_);
}

void Planner::throw_faults(const std::vector<std::string>& unused, bool is_complete) const {
  if (faults_.empty() && (unused.empty() || !is_complete)) return;
  FaultList missing;
  FaultList misshapen;
  FaultList unloadable;
  ErrorCode unloadable_code = ErrorCode::Unsupported;
  for (const auto& [name, fault] : faults_) {
    if (fault.code == ErrorCode::TensorNotFound) {
      missing.add(name, in_quotes(name));
    } else if (fault.code == ErrorCode::ShapeMismatch) {
      misshapen.add(name, fault.text);
    } else {
      unloadable.add(name, fault.text);
      unloadable_code = fault.code;
    }
  }
  FaultList left_over;
  for (const std::string& name : unused) left_over.add(name, in_quotes(name));

  std::optional<ErrorCode> code;
  std::string counts;
  std::string details;
  const auto add = [&](std::string_view kind, ErrorCode its, const FaultList& list) {
    if (list.names.empty()) return;
    counts += fmt::format("{}{} {}", code ? ", " : "", grouped(list.names.size()), kind);
    code = code.value_or(its);
    details +=
        list.lines(kind, &list == &missing ? left_over.names : std::vector<std::string_view>());
  };
  add("missing", ErrorCode::TensorNotFound, missing);
  add("misshapen", ErrorCode::ShapeMismatch, misshapen);
  add("unloadable", unloadable_code, unloadable);
  if (is_complete) {
    add("unused", ErrorCode::TensorUnused, left_over);
  } else {
    details += "\n  the constructor failed after that, so there may be more";
  }
  fail(*code, "{}: the tensors do not fit the model: {}{}", catalog().place(), counts, details);
}

}  // namespace loadstone::binding
