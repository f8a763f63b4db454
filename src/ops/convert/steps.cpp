#include "ops/convert/steps.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/messages.h"
#include "loadstone/model_gguf.h"
#include "models/model.h"
#include "models/tokenizer/tokenizer.h"
#include "ops/convert/names.h"
#include "ops/convert/quantized_tensors.h"

namespace loadstone::ops {
namespace {

using models::Family;
using models::Translation;

/// Null for a model of no known family. Throws for a broken config.
const Family* family_of(const Checkpoint& view) {
  const models::Model model(view);
  model.config();
  return model.family();
}

bool is_translated(const Family& family) {
  return family.llama_cpp.translation != Translation::Never;
}
bool is_decoder(const Family& family) { return family.is_decoder; }

/// `Gemma 3, Qwen3 or Llama`
std::string titles_of_families(bool (*counts)(const Family&)) {
  std::vector<std::string> titles;
  for (const Family& family : models::families()) {
    if (counts(family)) titles.emplace_back(family.title);
  }
  return alternatives(titles);
}

/// Says why the model cannot be translated between transformers' conventions and llama.cpp's, or
/// gives empty text if it can.
std::string why_tensors_stay_plain(const Checkpoint& view, const ConvertOptions& options) {
  if (options.plain) return "--plain was given";
  if (options.root || !options.include.empty() || !options.rename.empty()) {
    return "--root, --include and --rename work on tensors, not on a model";
  }
  if (!models::is_gguf_model(view) && !engine::Catalog::of(view).origin().config()) {
    return "the source has no config.json";
  }
  if (const Family* family = family_of(view); family != nullptr && is_translated(*family))
    return {};
  return fmt::format("the source is no {} model", titles_of_families(is_translated));
}

/// A model of a family that is translated only where that is possible could not be.
struct Untranslatable : Error {
  explicit Untranslatable(const Error& cause) : Error(cause) {}
};

/// Calls `to_gguf` or `from_gguf`, and adds the way out to its errors.
Checkpoint translate_model(Checkpoint (*translate)(const Checkpoint&), const Checkpoint& view) {
  try {
    return translate(view);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::Cancelled) throw;
    const Family* family = family_of(view);
    if (family != nullptr && family->llama_cpp.translation == Translation::WherePossible) {
      throw Untranslatable(error);
    }
    fail(error.code(), "{}\n  --plain would write the tensors as they are", error.what());
  }
}

/// The dtype to which transformers and MLX decode a model's scaled weights: that of its largest
/// floating-point tensor that has no scales. Nothing if no weight has any.
std::optional<DType> compute_dtype(const Checkpoint& view) {
  if (std::ranges::none_of(view.infos(), has_scales)) return std::nullopt;
  const auto size_if_plain = [](const TensorInfo& info) -> std::uint64_t {
    const bool is_half = info.dtype == DType::F16 || info.dtype == DType::BF16;
    return (is_half || info.dtype == DType::F32) && !has_scales(info) ? info.bytes : 0;
  };
  const TensorInfo& largest = *std::ranges::max_element(view.infos(), {}, size_if_plain);
  return size_if_plain(largest) == 0 ? DType::F32 : largest.dtype;
}

/// The dtype for weights that are decoded or merged before `keep` is applied. `keep` may yet exempt
/// such a weight from `dtype`, so with `keep` the weight must not be rounded to `dtype` here.
std::optional<DType> dtype_before_keep(const Checkpoint& view, const ConvertOptions& options) {
  return options.dtype && options.keep.empty() ? options.dtype : compute_dtype(view);
}

/// Decodes the weights that have scales beside them, and leaves ggml's blocks as they are.
Checkpoint decode_scaled_weights(const Checkpoint& view, const ConvertOptions& options) {
  if (options.quantize) return view.dequantize({.keep = !Selector(has_scales)});
  return view.dequantize({.dtype = dtype_before_keep(view, options).value_or(DType::F32),
                          .keep = !Selector(has_scales),
                          .group_size = options.group_size});
}

Checkpoint merge_adapter(const Checkpoint& view, const ConvertOptions& options) {
  const Adapter adapter =
      open_adapter(*options.lora, {.limits = options.limits, .stop = options.stop});
  // `merge_lora` decodes weights itself, but cannot be told the group size of a model that has no
  // config. `dequantize` can.
  const bool decodes_first = options.dequantize && options.group_size != 0;
  return (decodes_first ? decode_scaled_weights(view, options) : view)
      .merge_lora(adapter, dtype_before_keep(view, options));
}

Checkpoint translate_to_gguf(Checkpoint view, const ConvertTarget& target,
                             const ConvertOptions& options) {
  if (options.dequantize || options.dtype || options.quantize) {
    view = decode_scaled_weights(view, options);
  }
  require_target_holds(target, view, options);
  return translate_model(models::to_gguf, view);
}

Checkpoint cast_for_llama_cpp(const Checkpoint& view, DType dtype, const Selector& keep) {
  if (dtype != DType::F32 && dtype != DType::F16 && dtype != DType::BF16) {
    fail(ErrorCode::InvalidArgument,
         "--dtype {}: llama.cpp runs F32, F16, BF16 and the types of --quantize", to_string(dtype));
  }
  return models::to_gguf(view).cast(dtype, !keep);  // Such a cast leaves what ggml needs in F32.
}

bool has_quantized_weights(const Checkpoint& view) {
  return std::ranges::any_of(view.infos(), has_scales) ||
         std::ranges::any_of(view.infos(), is_in_blocks);
}

/// Applies `dequantize`, `dtype` and `quantize` to the tensors that `keep` does not exempt.
Checkpoint change_dtypes(Checkpoint view, const ConvertOptions& options, bool is_for_llama_cpp,
                         bool was_quantized, JobWarnings& warnings) {
  const Selector keep = checked_globs("--keep", options.keep, view, warnings);
  if (options.dequantize) {
    const DType dtype = options.dtype ? *options.dtype : compute_dtype(view).value_or(DType::F32);
    view = view.dequantize({.dtype = dtype, .keep = keep, .group_size = options.group_size});
  }
  if (options.dtype) {
    view = is_for_llama_cpp ? cast_for_llama_cpp(view, *options.dtype, keep)
                            : view.cast(*options.dtype, !keep);
  }
  if (!options.quantize) return view;
  // `quantize` gives this warning itself, unless an earlier step has decoded the weights.
  if (was_quantized && !has_quantized_weights(view)) {
    warnings.warn("{}: its weights were quantised already, so they lose precision twice",
                  view.name());
  }
  return view.quantize(*options.quantize, {.keep = keep, .group_size = options.group_size});
}

/// mlx-lm stacks each layer's experts as it loads them, and leaves their scales behind.
void warn_of_quantized_experts(const Checkpoint& view, JobWarnings& warnings) {
  const models::Model model(view);
  const auto is_quantized_expert = [&](const TensorInfo& info) {
    const auto slot = has_scales(info) ? model.slot_of(info.name) : std::nullopt;
    return slot && slot->row->is_per_expert();
  };
  if (std::ranges::none_of(view.infos(), is_quantized_expert)) return;
  warnings.warn("{}: mlx-lm cannot load experts that are quantised one by one; add --keep \"{}\"",
                view.name(), "*.experts.*");
}

std::string plain_tensors_note(std::string_view program, std::string_view why) {
  return fmt::format("These are plain tensors, not a model for {}: {}.", program, why);
}

/// A GGUF that holds a tokenizer and no tensor, with that tokenizer as files and not as metadata.
Checkpoint tokenizer_as_files(const Checkpoint& view) {
  const engine::Catalog& catalog = engine::Catalog::of(view);
  formats::Description description = catalog.origin().description;
  description.deferred_files = models::tokenizer::tokenizer_files(
      std::exchange(description.metadata, {}), view.name(), description.limits);
  description.model_folder = {};
  return catalog.view(std::move(description), {});
}

/// `obstacle` is why an earlier try could not translate the model, or empty.
ConvertedView try_steps(Checkpoint view, const ConvertTarget& target, const ConvertOptions& options,
                        const std::string& obstacle, JobWarnings& warnings) {
  const bool writes_gguf = target.kind == ConvertTarget::Kind::Gguf;
  const bool writes_folder = target.kind == ConvertTarget::Kind::ModelFolder;
  const bool was_gguf_file = view.format() == "gguf";
  if (was_gguf_file && writes_folder && !options.plain && view.size() == 0 &&
      models::tokenizer::has_tokenizer(view.metadata())) {
    return {tokenizer_as_files(view)};
  }
  const bool was_gguf_model = models::is_gguf_model(view);
  const bool was_quantized = has_quantized_weights(view);
  // An adapter has transformers' names, so a GGUF model leaves its conventions to take one.
  const bool leaves_gguf = was_gguf_model && (writes_folder || options.lora);
  const bool enters_gguf = writes_gguf && (leaves_gguf || !was_gguf_model);
  const std::string why_plain = obstacle.empty() && (leaves_gguf || enters_gguf)
                                    ? why_tensors_stay_plain(view, options)
                                    : obstacle;
  const bool translates = why_plain.empty();
  const bool is_for_llama_cpp = writes_gguf && !options.plain && (translates || was_gguf_model);

  if (leaves_gguf && translates) view = translate_model(models::from_gguf, view);
  if (options.lora) view = merge_adapter(view, options);
  if (enters_gguf && translates) view = translate_to_gguf(view, target, options);
  view = change_dtypes(view, options, is_for_llama_cpp, was_quantized, warnings);
  for (const RenameRule& rule : options.rename) view = rename_tensors(view, rule, warnings);

  if (options.plain || (writes_gguf && was_gguf_file)) return {view};
  if (!translates) {
    return {view, plain_tensors_note(enters_gguf ? "llama.cpp" : "transformers", why_plain)};
  }
  if (was_gguf_model && !leaves_gguf) {
    return {view,
            plain_tensors_note("transformers", "only a folder gets its names and order of rows")};
  }
  if (!writes_folder || !options.quantize) return {view};
  const Family* family = family_of(view);
  if (family != nullptr && family->is_decoder) {
    warn_of_quantized_experts(view, warnings);
    return {view};
  }
  return {view, fmt::format("This is no {} model. If mlx-lm stacks or transposes some of its "
                            "weights as it loads them, --keep those.",
                            titles_of_families(is_decoder))};
}

}  // namespace

ConvertedView apply_steps(const Checkpoint& view, const ConvertTarget& target,
                          const ConvertOptions& options, JobWarnings& warnings) {
  try {
    return try_steps(view, target, options, {}, warnings);
  } catch (const Untranslatable& failure) {
    warnings.warn("{}\n  so its tensors are converted as they are, and no runtime will load them",
                  failure.what());
    return try_steps(view, target, options, failure.what(), warnings);
  }
}

}  // namespace loadstone::ops
