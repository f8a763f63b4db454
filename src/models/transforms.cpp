#include "models/transforms.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "core/messages.h"
#include "engine/steps/steps.h"
#include "models/blocks/keys.h"
#include "models/hyperparameters.h"
#include "models/pieces.h"

namespace loadstone::models {
namespace {

using engine::StepPtr;
using enum Transform::Kind;

/// Applies a function to each value, in F32.
class MappedValues final : public engine::DerivedStep {
 public:
  MappedValues(const StepPtr& input, float (*function)(float))
      : DerivedStep(DType::F32, input->shape(), engine::cast_step(input, DType::F32)),
        function_(function) {}

  void produce(const Box& box, std::byte* out, engine::Worker& worker) const override {
    input().produce(box, out, worker);
    for (const std::byte* end = out + bytes(box); out != end; out += sizeof(float)) {
      float value = 0;
      std::memcpy(&value, out, sizeof value);  // `out` may have any alignment.
      value = function_(value);
      std::memcpy(out, &value, sizeof value);
    }
  }

  std::optional<engine::Extent> extent(const Box& box) const override {
    return engine::changed(input().extent(box));
  }

 private:
  float (*function_)(float);
};

StepPtr mapped(const StepPtr& values, float (*function)(float)) {
  return std::make_shared<MappedValues>(values, function);
}

/// Each piece is a step of its own, so a config may not ask for any number of them.
void require_few_pieces(std::int64_t count, const Hyperparameters& model) {
  constexpr std::int64_t kMostPieces = 4096;
  if (count <= kMostPieces) return;
  fail(ErrorCode::Unsupported,
       "{}: it gives a tensor {} heads or parts, and at most {} are reordered",
       model.text_config().file(), grouped(count), grouped(kMostPieces));
}

/// The stretches of the Hub's axis, in the order that GGUF has them in.
std::vector<Range> regrouped_order(const Transform& regroup, std::int64_t length,
                                   const Hyperparameters& model) {
  const std::int64_t groups = model.evaluate(regroup.groups);
  const std::int64_t repeats = model.evaluate(regroup.repeats);
  const Shape parts = model.shape(regroup.sizes);
  require_few_pieces(groups * repeats, model);
  const std::int64_t start = model.evaluate(regroup.start);
  const std::int64_t group = (length - start) / groups;
  if (group * groups != length - start || repeats == 0 ||
      group != repeats * std::reduce(parts.begin(), parts.end())) {
    fail(ErrorCode::Malformed, "{}: {} is {}, which does not divide the heads evenly",
         model.text_config().file(), regroup.groups, groups);
  }
  std::vector<Range> order;
  if (start != 0) order.push_back({0, start});
  for (std::int64_t offset = 0, part = 0; offset < group; ++part) {
    const std::int64_t count = parts[part % parts.size()];
    for (std::int64_t i = 0; i < groups; ++i) order.push_back({start + i * group + offset, count});
    offset += count;
  }
  return order;
}

/// The stretches of a reordered axis, in the order that they came from.
std::vector<Range> inverse_of(const std::vector<Range>& order) {
  std::map<std::int64_t, Range> by_origin;
  std::int64_t position = 0;
  for (const Range& range : order) {
    by_origin[range.start] = {std::exchange(position, position + range.count), range.count};
  }
  std::vector<Range> inverse;
  inverse.reserve(order.size());
  for (const auto& [origin, range] : by_origin) inverse.push_back(range);
  return inverse;
}

StepPtr reordered(const StepPtr& values, std::size_t axis, const std::vector<Range>& order) {
  if (std::ranges::is_sorted(order, {}, &Range::start)) return values;
  std::vector<StepPtr> pieces;
  pieces.reserve(order.size());
  for (const Range& range : order) pieces.push_back(piece_of(values, axis, range));
  return joined(std::move(pieces), axis);
}

StepPtr reshaped(const StepPtr& values, const Shape& shape, const Hyperparameters& model) {
  const Shape& from = values->shape();
  const auto long_axes = [](const Shape& each) {
    return std::ssize(each) - std::ranges::count(each, 1);
  };
  if (long_axes(from) == long_axes(shape)) {
    const bool keeps_blocks = from.back() == shape.back();
    return engine::reshape_step(keeps_blocks || values->type().block_elements == 1
                                    ? values
                                    : engine::cast_step(values, DType::F32),
                                shape);
  }
  const bool divides = shape.size() > from.size();
  const std::int64_t count = (divides ? shape : from).front();
  require_few_pieces(count, model);
  std::vector<StepPtr> pieces;
  pieces.reserve(count);
  for (std::int64_t i = 0; i < count; ++i) {
    pieces.push_back(divides ? piece_of(values, 0, {i * shape[1], shape[1]})
                             : unstacked(values, i));
  }
  return divides ? stacked(std::move(pieces)) : joined(std::move(pieces), 0);
}

StepPtr applied(const Transform& transform, const StepPtr& values, const Hyperparameters& model) {
  const Shape& shape = values->shape();
  switch (transform.kind) {
    case AddOne:
      return mapped(values, [](float value) { return value + 1; });
    case NegateExponential:
      return mapped(values, [](float value) { return -std::exp(value); });
    case InterleaveHeadHalves:
      return with_halves_interleaved(values, model.size(keys::kHeadDim.key));
    case Regroup:
      return reordered(values, transform.axis,
                       regrouped_order(transform, shape[transform.axis], model));
    case Reshape:
      return reshaped(values, model.shape(transform.sizes), model);
    case Transpose:
      return transposed(values);
    case DropRows:
      break;
  }
  const std::int64_t dropped = model.evaluate(transform.sizes);
  return piece_of(values, 0, {dropped, shape.front() - dropped});
}

/// `shape` is the result's.
StepPtr undone(const Transform& transform, const StepPtr& values, const Shape& shape,
               const Hyperparameters& model) {
  switch (transform.kind) {
    case AddOne:
      return mapped(values, [](float value) { return value - 1; });
    case NegateExponential:
      return mapped(values, [](float value) { return std::log(-value); });
    case InterleaveHeadHalves:
      return with_halves_separated(values, model.size(keys::kHeadDim.key));
    case Regroup:
      return reordered(values, transform.axis,
                       inverse_of(regrouped_order(transform, shape[transform.axis], model)));
    case Reshape:
      return reshaped(values, shape, model);
    case Transpose:
      return transposed(values);
    case DropRows:
      break;
  }
  return joined({zero_rows(*values, model.evaluate(transform.sizes)), values}, 0);
}

}  // namespace

Transforms of_bias(Transforms transforms) {
  std::erase_if(transforms, [](const Transform& each) {
    return each.kind != InterleaveHeadHalves && (each.kind != Regroup || each.axis != 0);
  });
  return transforms;
}

Transforms of_inputs(Transforms transforms) {
  std::erase_if(transforms,
                [](const Transform& each) { return each.kind != Regroup || each.axis != 1; });
  return transforms;
}

Shape transformed_shape(Shape shape, const Transforms& transforms, const Hyperparameters& model) {
  for (const Transform& each : transforms) {
    if (each.kind == Reshape) shape = model.shape(each.sizes);
    if (each.kind == Transpose) std::swap(shape[shape.size() - 2], shape.back());
    if (each.kind == DropRows) shape.front() -= model.evaluate(each.sizes);
  }
  return shape;
}

StepPtr transformed(StepPtr values, const Transforms& transforms, const Hyperparameters& model) {
  for (const Transform& each : transforms) values = applied(each, values, model);
  return values;
}

StepPtr untransformed(StepPtr values, const Shape& shape, std::span<const Transform> transforms,
                      const Hyperparameters& model) {
  if (transforms.empty()) return values;
  const Transform& first = transforms.front();
  values = untransformed(std::move(values), transformed_shape(shape, {first}, model),
                         transforms.subspan(1), model);
  return undone(first, values, shape, model);
}

}  // namespace loadstone::models
