// Views that make each chosen tensor anew from itself: slice, transpose, byteswap and cast.

#include <algorithm>
#include <unordered_map>

#include "core/messages.h"
#include "engine/catalog.h"
#include "engine/steps/steps.h"
#include "loadstone/text.h"

namespace loadstone {
namespace {

using engine::Catalog;
using engine::Entries;
using engine::StepPtr;

struct Remade {
  StepPtr step;
  Shape shape;
};

/// Replaces the entries that `which` picks by `remake(info, step)`. Tied tensors stay tied.
template <class Remake>
Entries remake_each(const Catalog& catalog, const Selector& which, Remake remake) {
  Entries entries = catalog.entries();
  std::unordered_map<const engine::Step*, StepPtr> replacements;
  for (std::size_t i = 0; i < catalog.size(); ++i) {
    TensorInfo& info = entries.infos[i];
    if (!which(info)) continue;
    catalog.require_known(i);
    try {
      Remade remade = remake(catalog.info(i), catalog.step(i));
      if (remade.step == catalog.step(i)) continue;
      info.dtype = remade.step->dtype();
      info.shape = std::move(remade.shape);
      info.bytes = byte_count(info.dtype, info.shape);
      info.location.reset();
      entries.steps[i] = replacements.try_emplace(catalog.step(i).get(), remade.step).first->second;
    } catch (const Error& error) {
      fail_at(catalog.describe(i), error);
    }
  }
  return entries;
}

void require_match(const Catalog& catalog, const Selector& which) {
  for (const std::string& glob : which.globs()) {
    if (catalog.find(glob) || std::ranges::any_of(catalog.entries().infos, Selector(glob)))
      continue;
    fail(ErrorCode::TensorNotFound, "{}: no tensor matches {}", catalog.place(), in_quotes(glob));
  }
}

Remade sliced(const TensorInfo& info, const StepPtr& step, const Slices& slices) {
  const Box box = resolve_slices(slices, info.shape);
  Shape shape = sliced_shape(box, slices);
  if (shape == info.shape) return {step, shape};
  const std::int64_t block = step->type().block_elements;
  if (block > 1 && (step->shape() != info.shape || box.back().start % block != 0 ||
                    box.back().count % block != 0 || box.back().step != 1)) {
    fail_splits_blocks(info.dtype);
  }
  return {engine::reshape_step(engine::slice_step(step, box), shape), shape};
}

Remade transposed(const TensorInfo& info, const StepPtr& step, int axis_a, int axis_b) {
  const std::size_t rank = info.shape.size();
  const std::size_t a = resolve_axis(axis_a, rank);
  const std::size_t b = resolve_axis(axis_b, rank);
  if (a == b) return {step, info.shape};
  if (step->type().block_elements > 1 &&
      (step->shape() != info.shape || std::max(a, b) + 1 == rank)) {
    fail_splits_blocks(info.dtype);
  }
  const StepPtr result = engine::transpose_step(step, a, b);
  return {result, result->shape()};
}

Remade converted(const TensorInfo& info, const StepPtr& step, DType dtype) {
  if (!info.quantization.empty()) {
    fail(ErrorCode::Unsupported,
         "it is part of a quantised weight ({}), which this version cannot decode, and a cast "
         "without the scales would give wrong values; leave it in its stored dtype",
         info.quantization);
  }
  if (dtype == info.dtype) return {step, info.shape};
  return {engine::reshape_step(engine::cast_step(step, dtype), info.shape), info.shape};
}

}  // namespace

Checkpoint Checkpoint::slice(const Selector& which, const Slices& slices) const {
  require_match(*catalog_, which);
  return catalog_->view(remake_each(*catalog_, which, [&](const auto& info, const auto& step) {
    return sliced(info, step, slices);
  }));
}

Checkpoint Checkpoint::transpose(const Selector& which, int axis_a, int axis_b) const {
  require_match(*catalog_, which);
  return catalog_->view(remake_each(*catalog_, which, [&](const auto& info, const auto& step) {
    return transposed(info, step, axis_a, axis_b);
  }));
}

Checkpoint Checkpoint::byteswap(const Selector& which) const {
  require_match(*catalog_, which);
  return catalog_->view(remake_each(*catalog_, which, [](const auto& info, const auto& step) {
    return Remade{engine::byteswap_step(step), info.shape};
  }));
}

Checkpoint Checkpoint::cast(DType dtype) const {
  return cast(dtype, [](const TensorInfo&) { return true; });
}

Checkpoint Checkpoint::cast(DType dtype, const Selector& which) const {
  const DTypeInfo& type = dtype_info(dtype);
  if (type.kind != DTypeKind::Float) {
    fail(ErrorCode::InvalidArgument,
         "weights cannot be cast to {}, which is no floating-point dtype; only a tensor that is "
         "asked for by name can",
         type.name);
  }
  if (type.block_elements > 1) {
    fail(ErrorCode::InvalidArgument, "{} can be decoded, but nothing can be cast to it", type.name);
  }
  require_match(*catalog_, which);
  const auto changes = [&](const TensorInfo& info) {
    const DTypeKind kind = dtype_info(info.dtype).kind;
    return (kind == DTypeKind::Float || kind == DTypeKind::Quantized ||
            !info.quantization.empty()) &&
           which(info);
  };
  Entries entries = remake_each(*catalog_, changes, [&](const auto& info, const auto& step) {
    return converted(info, step, dtype);
  });
  entries.was_cast = true;
  return catalog_->view(std::move(entries));
}

Checkpoint Checkpoint::cast(std::string_view name, DType dtype) const {
  if (info(name).dtype == dtype) return *this;
  const auto is_named = [&](const TensorInfo& info) { return info.name == name; };
  Entries entries = remake_each(*catalog_, is_named, [&](const auto& info, const auto& step) {
    return converted(info, step, dtype);
  });
  entries.was_cast = true;
  return catalog_->view(std::move(entries));
}

}  // namespace loadstone
