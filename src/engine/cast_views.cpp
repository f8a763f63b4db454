// Views that convert values, and decode the quantised ones on the way.

#include <algorithm>
#include <unordered_set>

#include "core/messages.h"
#include "engine/quantization/scaled_weight.h"
#include "engine/remake.h"
#include "engine/steps/steps.h"

namespace loadstone {
namespace {

using engine::Catalog;
using engine::Entries;
using engine::ScaledWeight;
using engine::StepPtr;
using formats::is_quantized;
using formats::Role;

/// For a part of a quantised weight that is no `ScaledWeight`, and does not go with one.
[[noreturn]] void fail_undecodable(const TensorInfo& info) {
  if (info.quantization != formats::kMlx && info.quantization != formats::kScaledFp8) {
    fail(ErrorCode::Unsupported,
         "it is part of a quantised weight ({}), which this version cannot decode, and a cast "
         "without the scales would give wrong values; leave it in its stored dtype",
         info.quantization);
  }
  fail(ErrorCode::Unsupported,
       "it is part of a quantised weight ({}) whose other parts are not there or no longer fit it; "
       "open the whole model and decode the weight before it is sliced, transposed or joined, or "
       "leave it in its stored dtype",
       info.quantization);
}

engine::Remade converted(const TensorInfo& info, const StepPtr& step, DType dtype,
                         std::int64_t group_size) {
  if (const ScaledWeight* weight = ScaledWeight::of(step)) {
    const Scaling layout = layout_of(*weight, group_size);
    return {engine::cast_step(decode_step(step, layout), dtype), layout.shape};
  }
  if (!info.quantization.empty()) fail_undecodable(info);
  if (dtype == info.dtype) return {step, info.shape};
  return {engine::reshape_step(engine::cast_step(step, dtype), info.shape), info.shape};
}

/// The parts of quantised weights. They follow their weight, whatever was chosen.
struct Parts {
  bool any = false;
  std::unordered_set<const engine::Step*> needed;  ///< By a weight that is not decoded.
  std::unordered_set<const engine::Step*> unapplied;
};

Parts parts_of(const Catalog& catalog, const Selector& decoded) {
  Parts parts;
  for (std::size_t i = 0; i < catalog.size(); ++i) {
    if (catalog.info(i).quantization.empty()) continue;
    const ScaledWeight* weight = ScaledWeight::of(catalog.step(i));
    if (weight == nullptr) continue;
    const bool stays = !decoded(catalog.info(i));
    for (const auto& [role, step] : weight->recipe().parts) {
      parts.any = true;
      if (stays) parts.needed.insert(step.get());
      if (role == Role::Activations) parts.unapplied.insert(step.get());
    }
  }
  return parts;
}

/// `remade` is the catalog's entries after a cast.
Entries without_spent_parts(const Catalog& catalog, Entries remade, const Parts& parts) {
  Entries entries;
  std::vector<std::string> dropped;
  for (std::size_t i = 0; i < catalog.size(); ++i) {
    TensorInfo& info = remade.infos[i];
    const engine::Step* step = catalog.step(i).get();
    if (!info.quantization.empty() && catalog.is_part(i) && !parts.needed.contains(step)) {
      if (parts.unapplied.contains(step)) dropped.push_back(info.name);
      continue;
    }
    if (!info.quantization.empty() && remade.steps[i].get() != step) {
      info.quantization = {};
      entries.scales_changed = true;
    }
    entries.add(std::move(info), std::move(remade.steps[i]));
  }
  if (!dropped.empty()) {
    catalog.origin().warn(
        {WarningCode::Ignored,
         fmt::format("{}: decoded weights need no scales for their activations, so these are left "
                     "out: {}",
                     catalog.place(), listed(dropped, 3))});
  }
  return entries;
}

Checkpoint cast_view(const Catalog& catalog, const Selector& which, DType dtype,
                     std::int64_t group_size = 0) {
  const Parts parts = parts_of(catalog, which);
  const auto changes = [&](const TensorInfo& info) {
    const bool follows = !info.quantization.empty() && catalog.is_part(catalog.index_of(info.name));
    return !follows && which(info);
  };
  Entries entries = remake_each(catalog, changes, [&](const auto& info, const auto& step) {
    return converted(info, step, dtype, group_size);
  });
  if (parts.any) entries = without_spent_parts(catalog, std::move(entries), parts);
  entries.was_cast = true;
  return catalog.view(std::move(entries));
}

void require_float(DType dtype) {
  const DTypeInfo& type = dtype_info(dtype);
  if (type.kind != DTypeKind::Float && type.kind != DTypeKind::Quantized) {
    fail(ErrorCode::InvalidArgument,
         "weights cannot be cast to {}, which is no floating-point dtype; only a tensor that is "
         "asked for by name can",
         type.name);
  }
  if (type.block_elements > 1) {
    fail(ErrorCode::InvalidArgument, "{} can be decoded, but nothing can be cast to it{}",
         type.name, type.kind == DTypeKind::Quantized ? "; use quantize" : "");
  }
}

Scaling with_part_names(const Catalog& catalog, std::size_t index, const ScaledWeight& weight) {
  Scaling scaling = layout_of(weight);
  for (const auto& [role, step] : weight.recipe().parts) {
    const std::optional<std::size_t> part = catalog.find_part(index, *step);
    if (!part && role == Role::Activations) continue;
    if (!part) fail_undecodable(catalog.info(index));
    std::string name = catalog.info(*part).name;
    if (role == Role::Scales || role == Role::Biases) {
      (role == Role::Scales ? scaling.scales : scaling.biases) = std::move(name);
    } else {
      scaling.others.push_back(std::move(name));
    }
  }
  return scaling;
}

}  // namespace

Checkpoint Checkpoint::cast(DType dtype) const {
  return cast(dtype, [](const TensorInfo&) { return true; });
}

Checkpoint Checkpoint::cast(DType dtype, const Selector& which) const {
  require_float(dtype);
  require_match(*catalog_, which);
  const auto changes = [&](const TensorInfo& info) {
    return (dtype_info(info.dtype).kind == DTypeKind::Float || is_quantized(info)) && which(info);
  };
  return cast_view(*catalog_, changes, dtype);
}

Checkpoint Checkpoint::cast_tensor(std::string_view name, DType dtype) const {
  const std::size_t index = catalog_->index_of(name);
  if (catalog_->info(index).dtype == dtype) return *this;
  if (!catalog_->info(index).quantization.empty() && catalog_->is_part(index)) {
    fail(ErrorCode::Unsupported,
         "{}: it is part of a quantised weight ({}), and is not cast alone; cast the weight",
         catalog_->describe(index), catalog_->info(index).quantization);
  }
  return cast_view(*catalog_, [&](const TensorInfo& info) { return info.name == name; }, dtype);
}

Checkpoint Checkpoint::dequantize(const DequantizeOptions& options) const {
  require_float(options.dtype);
  const auto changes = [&](const TensorInfo& info) {
    return is_quantized(info) && !options.keep(info);
  };
  if (std::ranges::none_of(infos(), changes)) return *this;
  return cast_view(*catalog_, changes, options.dtype, options.group_size);
}

std::optional<Scaling> Checkpoint::scaling(std::string_view name) const {
  const std::size_t index = catalog_->index_of(name);
  if (catalog_->info(index).quantization.empty()) return std::nullopt;
  const ScaledWeight* weight = ScaledWeight::of(catalog_->step(index));
  if (weight == nullptr && catalog_->is_part(index)) return std::nullopt;
  try {
    if (weight == nullptr) fail_undecodable(catalog_->info(index));
    return with_part_names(*catalog_, index, *weight);
  } catch (const Error& error) {
    fail_at(catalog_->describe(index), error);
  }
}

}  // namespace loadstone
