// Views that convert values, and decode the quantised ones on the way.

#include <algorithm>
#include <unordered_set>

#include "core/messages.h"
#include "engine/replace_each.h"
#include "engine/steps/steps.h"
#include "schemes/comfy.h"
#include "schemes/marks.h"
#include "schemes/matching.h"
#include "schemes/scaled_weight.h"

namespace loadstone {
namespace {

using engine::Catalog;
using engine::Entries;
using engine::StepPtr;
using schemes::is_quantized;
using schemes::PartRole;
using schemes::ScaledWeight;

/// For a part of a quantised weight that is no `ScaledWeight`, and does not go with one.
[[noreturn]] void fail_undecodable(const Catalog& catalog, const TensorInfo& info) {
  const schemes::Scheme* scheme = schemes::find_scheme(info.quantization);
  if (scheme == nullptr || scheme->decode == nullptr) {
    const bool has_reason = scheme != nullptr && !scheme->why_not_decoded.empty();
    // The true reason may be that the file which declares the scheme is broken.
    if (has_reason) schemes::Declarations(catalog.shared_origin()).scheme();
    fail(
        ErrorCode::Unsupported,
        "it is part of a quantised weight ({}), {}, and a cast without the scales would give wrong "
        "values; leave it in its stored dtype",
        info.quantization,
        has_reason ? scheme->why_not_decoded : "which this version cannot decode");
  }
  fail(ErrorCode::Unsupported,
       "it is part of a quantised weight ({}) whose other parts are not there or no longer fit it; "
       "open the whole model and decode the weight before it is sliced, transposed or joined, or "
       "leave it in its stored dtype",
       info.quantization);
}

struct CastRequest {
  DType dtype;
  std::int64_t group_size = 0;  ///< As in `DequantizeOptions`.
  /// The caller has named the tensors, and asks for them under those names.
  bool keeps_names = false;
  bool keeps_plain_dtypes = false;  ///< A plain tensor that is picked only gets its true shape.
  bool keeps_stored_shapes = false;
};

engine::NewTensor converted(const Catalog& catalog, const TensorInfo& info, const StepPtr& step,
                            const CastRequest& request) {
  if (const ScaledWeight* weight = ScaledWeight::of(step)) {
    const Scaling layout = weight->layout(request.group_size);
    return {engine::cast_step(schemes::decoded_values(step, layout), request.dtype), layout.shape};
  }
  if (!info.quantization.empty()) fail_undecodable(catalog, info);
  const DType dtype =
      request.keeps_plain_dtypes && !is_quantized(info) ? info.dtype : request.dtype;
  const Shape shape =
      request.keeps_stored_shapes ? info.shape : schemes::true_shape_of(step).value_or(info.shape);
  if (dtype == info.dtype && shape == info.shape) return {step, info.shape};
  return {engine::reshape_step(engine::cast_step(step, dtype), shape), shape};
}

/// The steps of quantised weights' parts, which stay or go with their weight, whatever was chosen.
struct PartUses {
  bool any = false;
  std::unordered_set<const engine::Step*> needed;     ///< By a weight that is not decoded.
  std::unordered_set<const engine::Step*> unapplied;  ///< Decoding does not use them.
};

PartUses part_uses(const Catalog& catalog, const Selector& decoded) {
  PartUses parts;
  for (std::size_t i = 0; i < catalog.size(); ++i) {
    if (catalog.info(i).quantization.empty()) continue;
    const ScaledWeight* weight = ScaledWeight::of(catalog.step(i));
    if (weight == nullptr) continue;
    const bool stays = !decoded(catalog.info(i));
    for (std::size_t part = 0; part < weight->companions().size(); ++part) {
      const engine::Step* step = weight->companions()[part].get();
      parts.any = true;
      if (stays) parts.needed.insert(step);
      if (weight->parts().roles[part] == PartRole::Activations) parts.unapplied.insert(step);
    }
  }
  return parts;
}

/// Leaves out the parts of the weights that were decoded. `cast` has the catalog's entries, cast.
Entries without_spent_parts(const Catalog& catalog, Entries cast, const PartUses& parts,
                            bool keeps_names) {
  Entries entries;
  std::vector<std::string> dropped;
  for (std::size_t i = 0; i < catalog.size(); ++i) {
    TensorInfo& info = cast.infos[i];
    const engine::Step* step = catalog.step(i).get();
    if (!info.quantization.empty() && catalog.is_part(i) && !parts.needed.contains(step)) {
      if (parts.unapplied.contains(step)) dropped.push_back(info.name);
      continue;
    }
    if (!info.quantization.empty() && cast.steps[i].get() != step) {
      if (!keeps_names) info.name = schemes::decoded_name(info);
      info.quantization = {};
      entries.scales_changed = true;
    }
    entries.add(std::move(info), std::move(cast.steps[i]));
  }
  if (!keeps_names) schemes::remove_markers(catalog, entries, dropped);
  if (!dropped.empty()) {
    catalog.origin().warn(
        {WarningCode::Ignored,
         fmt::format("{}: decoded weights need no markers, and no scales for their activations, so "
                     "these are left out: {}",
                     catalog.place(), listed(dropped, 3))});
  }
  return entries;
}

Checkpoint cast_view(const Catalog& catalog, const Selector& which, const CastRequest& request) {
  const PartUses parts = part_uses(catalog, which);
  const auto changes = [&](const TensorInfo& info) {
    const bool follows = !info.quantization.empty() && catalog.is_part(catalog.index_of(info.name));
    return !follows && which(info);
  };
  Entries entries = replace_each(catalog, changes, [&](const auto& info, const auto& step) {
    return converted(catalog, info, step, request);
  });
  const std::vector<std::string> decoded = schemes::decoded_names(catalog, entries);
  if (parts.any)
    entries = without_spent_parts(catalog, std::move(entries), parts, request.keeps_names);
  entries.was_cast = true;
  const Checkpoint view = request.keeps_names
                              ? catalog.view(std::move(entries))
                              : schemes::view_without_marks(catalog, std::move(entries), decoded);
  // Beside a tensor that is named as its scale, what is cast to FP8 or an integer is quantised.
  const DTypeInfo& type = dtype_info(request.dtype);
  const bool makes_codes = schemes::is_fp8(type) || schemes::is_integer(type);
  return makes_codes ? schemes::with_schemes_matched(view) : view;
}

Checkpoint dequantized(const Checkpoint& checkpoint, const Selector& keep, CastRequest request) {
  const Catalog& catalog = Catalog::of(checkpoint);
  const auto changes = [&](const TensorInfo& info) {
    const bool is_reshaped = !request.keeps_stored_shapes && info.location &&
                             schemes::has_true_shape(catalog.step(catalog.index_of(info.name)));
    return (is_quantized(info) || is_reshaped) && !keep(info);
  };
  if (std::ranges::none_of(checkpoint.infos(), changes)) return checkpoint;
  request.keeps_plain_dtypes = true;
  return cast_view(catalog, changes, request);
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

/// For a tensor that is cast by name. Throws if it is missing, or is a part of another.
bool needs_cast(const Catalog& catalog, std::string_view name, DType dtype) {
  const std::size_t index = catalog.index_of(name);
  if (catalog.info(index).dtype == dtype) {
    // Codes may be stored under a float's dtype, and the caller then means the values.
    return ScaledWeight::of(catalog.step(index)) != nullptr &&
           !schemes::is_narrow(dtype_info(dtype));
  }
  if (catalog.info(index).quantization.empty() || !catalog.is_part(index)) return true;
  fail(ErrorCode::Unsupported,
       "{}: it is part of a quantised weight ({}), and is not cast alone; cast the weight",
       catalog.describe(index), catalog.info(index).quantization);
}

Scaling with_part_names(const Catalog& catalog, std::size_t index, const ScaledWeight& weight) {
  Scaling scaling = weight.layout();
  for (std::size_t i = 0; i < weight.companions().size(); ++i) {
    const PartRole role = weight.parts().roles[i];
    const std::optional<std::size_t> part = catalog.find_part(index, *weight.companions()[i]);
    if (!part && role == PartRole::Activations) continue;
    if (!part) fail_undecodable(catalog, catalog.info(index));
    std::string name = catalog.info(*part).name;
    if (role == PartRole::Scales || role == PartRole::Biases) {
      (role == PartRole::Scales ? scaling.scales : scaling.biases) = std::move(name);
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
  const auto& needs_f32 = catalog_->origin().description.needs_f32;
  const auto changes = [&](const TensorInfo& info) {
    return (dtype_info(info.dtype).kind == DTypeKind::Float || is_quantized(info)) && which(info) &&
           (dtype == DType::F32 || !needs_f32 || !needs_f32(info));
  };
  return cast_view(*catalog_, changes, {dtype});
}

Checkpoint Checkpoint::cast_tensor(std::string_view name, DType dtype) const {
  if (!needs_cast(*catalog_, name, dtype)) return *this;
  return cast_view(*catalog_, [&](const TensorInfo& info) { return info.name == name; },
                   {.dtype = dtype, .keeps_names = true});
}

Checkpoint Checkpoint::cast_tensors(const std::map<std::string, DType>& dtypes) const {
  std::map<DType, std::unordered_set<std::string_view>> names_by_dtype;
  for (const auto& [name, dtype] : dtypes) {
    if (needs_cast(*catalog_, name, dtype)) names_by_dtype[dtype].insert(name);
  }
  Checkpoint view = *this;
  for (const auto& group : names_by_dtype) {
    const auto is_named = [&](const TensorInfo& info) { return group.second.contains(info.name); };
    view = cast_view(*view.catalog_, is_named, {.dtype = group.first, .keeps_names = true});
  }
  return view;
}

Checkpoint Checkpoint::dequantize(const DequantizeOptions& options) const {
  require_float(options.dtype);
  return dequantized(*this, options.keep, {options.dtype, options.group_size});
}

Checkpoint schemes::decoded_for_encoding(const Checkpoint& checkpoint, const Selector& keep) {
  return dequantized(checkpoint, keep, {.dtype = DType::F32, .keeps_stored_shapes = true});
}

void schemes::require_decodable(const Catalog& catalog) {
  replace_each(catalog, has_scales, [&](const TensorInfo& info, const StepPtr& step) {
    if (!catalog.is_part(catalog.index_of(info.name))) converted(catalog, info, step, {DType::F32});
    return engine::NewTensor{step, info.shape};
  });
}

std::optional<Scaling> schemes::scaling_of(const Catalog& catalog, std::size_t index) {
  if (catalog.info(index).quantization.empty()) return std::nullopt;
  const ScaledWeight* weight = ScaledWeight::of(catalog.step(index));
  if (weight == nullptr && catalog.is_part(index)) return std::nullopt;
  try {
    if (weight == nullptr) fail_undecodable(catalog, catalog.info(index));
    return with_part_names(catalog, index, *weight);
  } catch (const Error& error) {
    fail_at(catalog.describe(index), error);
  }
}

std::optional<Scaling> Checkpoint::scaling(std::string_view name) const {
  return schemes::scaling_of(*catalog_, catalog_->index_of(name));
}

}  // namespace loadstone
