#include "bind/supplier.h"

#include <algorithm>
#include <ranges>

#include "core/messages.h"
#include "device/accelerator.h"
#include "loadstone/text.h"
#include "schemes/scaled_weight.h"

namespace loadstone::binding {
namespace {

template <class Lengths>
bool fits(const Lengths& shape, const Shape& expected) {
  return std::ranges::equal(shape, expected, [](std::int64_t length, std::int64_t wanted) {
    return wanted == kAnyLength || wanted == length;
  });
}

}  // namespace

namespace {

/// Decoding a weight edits the metadata that describes it, which for each tensor of a large model
/// would take quadratic time.
Checkpoint without_metadata(const Checkpoint& checkpoint) {
  const engine::Catalog& catalog = engine::Catalog::of(checkpoint);
  if (checkpoint.metadata().empty() ||
      std::ranges::none_of(catalog.entries().steps, schemes::ScaledWeight::of))
    return checkpoint;
  formats::Description description = catalog.origin().description;
  description.metadata.clear();
  return catalog.view(std::move(description), catalog.entries());
}

}  // namespace

Supplier::Supplier(const Checkpoint& checkpoint, LoadOptions options, std::shared_ptr<Usage> usage)
    : checkpoint_(engine::without_dtype_rules(checkpoint)),
      for_loads_(without_metadata(checkpoint_)),
      options_(std::move(options)),
      used_(usage ? std::move(usage) : std::make_shared<Usage>(checkpoint_.size())) {
  // So that a wrong option fails here, and not at each tensor.
  device::require_supported(options_.device);
  if (options_.dtype) checkpoint_.select({}).cast(*options_.dtype);
}

std::span<const std::size_t> Supplier::below(const std::string& prefix) const {
  const std::string start = prefix.empty() ? "" : prefix + '.';
  return std::ranges::equal_range(
      catalog().by_name(), std::string_view(start), {}, [&](std::size_t index) {
        return std::string_view(catalog().info(index).name).substr(0, start.size());
      });
}

std::vector<std::string> Supplier::unused(const std::string& prefix,
                                          const Selector& ignored) const {
  std::vector<std::string> names;
  for (const std::size_t index : below(prefix)) {
    const TensorInfo& info = catalog().info(index);
    if (!is_used(index) && !ignored(info)) names.push_back(info.name);
  }
  return names;
}

void Supplier::mark_used(const PlannedLoad& planned) {
  mark_used(planned.index);
  if (!planned.info().quantization.empty()) return;
  for (const engine::StepPtr& part : catalog().step(planned.index)->companions()) {
    if (const auto index = catalog().find_part(planned.index, *part)) mark_used(*index);
  }
}

void Supplier::ignore(const std::string& prefix, const Selector& which) {
  for (const std::size_t index : below(prefix)) {
    if (which(catalog().info(index))) mark_used(index);
  }
}

PlannedLoad Supplier::plan_load(std::size_t index, const TensorRequest& request) const {
  catalog().require_known(index);
  PlannedLoad planned{index, for_loads_.select({request.name}),
                      request.options.device.value_or(options_.device)};
  device::require_supported(planned.device);
  if (request.options.dtype) {
    planned.view = planned.view.cast_tensor(request.name, *request.options.dtype);
  } else if (options_.dtype && !request.raw) {
    planned.view = planned.view.cast(*options_.dtype);
  }
  return planned;
}

std::optional<std::string> shape_fault(const Shape& shape, const ExpectedShape& expected) {
  if (!expected.shape || fits(shape, *expected.shape)) return std::nullopt;
  std::string lengths;
  for (const std::int64_t length : *expected.shape) {
    lengths += lengths.empty() ? "" : ", ";
    lengths += length == kAnyLength ? "any" : std::to_string(length);
  }
  const bool transposed = shape.size() == 2 && fits(std::views::reverse(shape), *expected.shape);
  return fmt::format("its shape is {}, and [{}] was expected{}", to_string(shape), lengths,
                     transposed ? "; is it stored transposed?" : "");
}

}  // namespace loadstone::binding
