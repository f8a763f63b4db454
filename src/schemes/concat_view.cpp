#include <unordered_map>

#include "core/messages.h"
#include "engine/catalog.h"
#include "engine/steps/steps.h"
#include "loadstone/text.h"
#include "schemes/matching.h"

namespace loadstone {
namespace {

using engine::Catalog;
using engine::StepPtr;

void require_joinable(const TensorInfo& first, const TensorInfo& part, const Concat& group,
                      std::size_t axis) {
  if (part.dtype != first.dtype) {
    fail(ErrorCode::InvalidArgument, "{} is {} and {} is {}; cast them to one dtype first",
         in_quotes(first.name), first.dtype_name(), in_quotes(part.name), part.dtype_name());
  }
  Shape expected = first.shape;
  if (!group.stack && part.shape.size() == expected.size()) expected[axis] = part.shape[axis];
  if (part.shape != expected) {
    fail(ErrorCode::ShapeMismatch, "{} has shape {} and {} has {}, which do not join along axis {}",
         in_quotes(first.name), to_string(first.shape), in_quotes(part.name), to_string(part.shape),
         axis);
  }
}

std::pair<TensorInfo, StepPtr> joined(const Catalog& catalog, const Concat& group,
                                      const std::vector<std::size_t>& parts) {
  if (parts.empty()) fail(ErrorCode::InvalidArgument, "it has no parts");
  const TensorInfo& first = catalog.info(parts.front());
  const std::size_t axis = resolve_axis(group.axis, first.shape.size() + (group.stack ? 1 : 0));
  TensorInfo result{.name = group.name, .dtype = first.dtype};
  std::vector<StepPtr> steps;
  for (const std::size_t index : parts) {
    const TensorInfo& part = catalog.info(index);
    require_joinable(first, part, group, axis);
    Shape shape = part.shape;
    if (group.stack) shape.insert(shape.begin() + static_cast<std::ptrdiff_t>(axis), 1);
    if (!has_whole_rows(part.dtype, shape)) fail_splits_blocks(part.dtype);
    steps.push_back(engine::reshape_step(catalog.step(index), shape));
    if (!part.quantization.empty()) result.quantization = part.quantization;
  }
  StepPtr step = engine::concat_step(steps, axis);
  result.shape = step->shape();
  result.bytes = byte_count(result.dtype, result.shape);
  return {std::move(result), std::move(step)};
}

}  // namespace

Checkpoint Checkpoint::concat(const std::vector<Concat>& groups) const {
  std::vector<bool> is_part(size());
  std::unordered_map<std::size_t, engine::Entries> starting_at;
  for (const Concat& group : groups) {
    std::vector<std::size_t> parts;
    for (const std::string& name : group.parts) {
      parts.push_back(catalog_->index_of(name));
      catalog_->require_known(parts.back());
      is_part[parts.back()] = true;
    }
    try {
      auto [info, step] = joined(*catalog_, group, parts);
      starting_at[parts.front()].add(std::move(info), std::move(step));
    } catch (const Error& error) {
      fail_at(fmt::format("{}: cannot make {}", catalog_->place(), in_quotes(group.name)), error);
    }
  }
  engine::Entries entries;
  std::vector<bool> is_new;
  for (std::size_t i = 0; i < size(); ++i) {
    if (!is_part[i]) {
      entries.add(catalog_->info(i), catalog_->step(i));
    } else if (const auto made = starting_at.find(i); made != starting_at.end()) {
      for (std::size_t j = 0; j < made->second.infos.size(); ++j) {
        entries.add(std::move(made->second.infos[j]), made->second.steps[j]);
      }
    }
    is_new.resize(entries.infos.size(), is_part[i]);
  }
  return schemes::with_schemes_matched(catalog_->view(std::move(entries), [&](std::size_t index) {
    return is_new[index] ? "as the result of a concat" : "as a tensor that stays";
  }));
}

Checkpoint Checkpoint::concat(std::string name, std::vector<std::string> parts, int axis) const {
  return concat({{std::move(name), std::move(parts), axis}});
}

}  // namespace loadstone
