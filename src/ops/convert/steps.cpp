#include "ops/convert/steps.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "core/messages.h"
#include "engine/components.h"
#include "loadstone/model_gguf.h"
#include "models/binder.h"
#include "models/layouts.h"
#include "models/mlx_lm/layout.h"
#include "models/model.h"
#include "models/tokenizer/tokenizer.h"
#include "ops/convert/file_overhead.h"
#include "ops/convert/for_mlx_lm.h"
#include "ops/convert/for_servers.h"
#include "ops/convert/names.h"
#include "ops/convert/quantized_tensors.h"
#include "ops/convert/side_weights.h"
#include "ops/lora/merge_view.h"
#include "ops/quantize.h"
#include "ops/tokenizer/with_tokenizer.h"
#include "remote/locate.h"
#include "schemes/compressed_tensors.h"
#include "schemes/mlx.h"

namespace loadstone::ops {
namespace {

using models::Family;

/// Null for a model of no known family. Throws for a broken config.
const Family* family_of(const Checkpoint& view) {
  const models::Model model(view);
  model.config();
  return model.family();
}

/// Why a model is not translated between transformers' conventions and llama.cpp's.
struct Obstacle {
  std::string why{};  ///< Empty if there is none.
  /// Whether the source looks like a model, so that the caller is likely to expect one that runs.
  bool is_unexpected = false;
};

Obstacle obstacle_to_translation(const Checkpoint& view, const ConvertOptions& options) {
  if (options.plain) return {"--plain was given"};
  if (options.root || !options.include.empty() || !options.rename.empty()) {
    return {"--root, --include and --rename work on tensors, not on a model"};
  }
  const models::Model model(view);
  if (!model.is_gguf() && !model.config()) {
    if (view.side_file("adapter_config.json"))
      return {"the source is an adapter; give its model as --base, or merge it with --lora", true};
    if (model.catalog().origin().description.is_from_ranks) {
      return {"the source has no config.json; give the model's folder as --tokenizer", true};
    }
    return {"the source has no config.json", model.family() != nullptr};
  }
  if (model.family() != nullptr) return {};
  return {fmt::format("its architecture {} is none that `loadstone architectures` lists; if it is "
                      "a look-alike of one, give --architecture",
                      in_quotes(model.architecture().value_or(""))),
          true};
}

/// A model of a family that is translated only where that is possible could not be.
struct Untranslatable : Error {
  explicit Untranslatable(const Error& cause) : Error(cause) {}
};

/// Calls `to_gguf` or `from_gguf`, and adds the way out to its errors.
Checkpoint translate_model(const std::function<Checkpoint(const Checkpoint&)>& translate,
                           const Checkpoint& view) {
  try {
    return translate(view);
  } catch (const Error& error) {
    if (!is_about_the_input(error.code())) throw;
    const Family* family = family_of(view);
    if (family != nullptr &&
        family->llama_cpp.on_failure == models::OnFailure::WritesPlainTensors) {
      throw Untranslatable(error);
    }
    const bool may_be_nested = engine::Catalog::of(view).origin().description.is_from_ranks;
    fail(error.code(), "{}\n  {}--plain would write the tensors as they are", error.what(),
         may_be_nested ? "--root takes a model out of nested state, and " : "");
  }
}

/// The dtype for weights that are decoded or merged before `keep` is applied. `keep` may yet exempt
/// such a weight from `dtype`, so with `keep` the weight must not be rounded to `dtype` here.
std::optional<DType> dtype_before_keep(const Checkpoint& view, const ConvertOptions& options) {
  return options.dtype && options.keep.empty() ? options.dtype : compute_dtype(view);
}

/// Decodes the weights that have scales beside them, and leaves ggml's blocks as they are.
Checkpoint decode_scaled_weights(const Checkpoint& view, const ConvertOptions& options) {
  if (quantizes(options)) return view.dequantize({.keep = !Selector(has_scales)});
  return view.dequantize({.dtype = dtype_before_keep(view, options).value_or(DType::F32),
                          .keep = !Selector(has_scales),
                          .group_size = options.group_size});
}

/// Whether weights with scales are decoded, unless they are kept. An adapter decodes those that it
/// changes, and a GGUF file could not hold the rest beside them.
bool changes_values(const ConvertOptions& options) {
  return options.dequantize || options.dtype || quantizes(options) || !options.lora.empty();
}

Checkpoint translate_to_gguf(Checkpoint view, const ConvertTarget& target,
                             const ConvertOptions& options) {
  if (changes_values(options)) {
    view = decode_scaled_weights(view, options);
  }
  // `to_gguf` decodes FP8 by itself.
  if (std::ranges::none_of(view.infos(), is_scaled_fp8))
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

/// A model that mlx-lm could not load keeps its layout, with a warning.
Checkpoint quantize_for_mlx_lm(const Checkpoint& view, std::string_view type,
                               const QuantizeOptions& options, JobWarnings& warnings) {
  try {
    return quantized_for_mlx_lm(models::Model(view), type, options);
  } catch (const Error& error) {
    if (!is_about_the_input(error.code())) throw;
    Checkpoint as_stored = view.quantize(type, options);
    warnings.warn("{}\n  so its tensors are quantised as they are, and mlx-lm will not load them",
                  error.what());
    return as_stored;
  }
}

/// The tensors that `options.keep` exempts. The globs of a component were checked against the
/// whole.
Selector kept_tensors(const Checkpoint& view, const SideWeights& side_weights,
                      const std::string& prefix, const ConvertOptions& options,
                      JobWarnings& warnings) {
  if (!prefix.empty()) return engine::under_prefix(prefix, options.keep);
  for (const std::string& glob : options.keep) {
    // Quantising decodes a weight first, and then asks for it under its new name.
    const auto picks_decoded = [picks = Selector(glob)](const TensorInfo& info) {
      return has_scales(info) && picks(TensorInfo{.name = schemes::decoded_name(info)});
    };
    if (quantizes(options) && std::ranges::any_of(view.infos(), picks_decoded)) continue;
    if (!picks_side_weight(glob, side_weights)) checked_globs("--keep", {glob}, view, warnings);
  }
  return options.keep;
}

/// Applies `dequantize` and `dtype` to the tensors that `keep` does not exempt.
Checkpoint change_dtypes(Checkpoint view, const Selector& keep, const ConvertOptions& options,
                         bool is_for_llama_cpp) {
  if (options.dequantize) {
    const DType dtype = options.dtype ? *options.dtype : compute_dtype(view).value_or(DType::F32);
    view = view.dequantize({.dtype = dtype, .keep = keep, .group_size = options.group_size});
  }
  if (options.dtype) {
    view = is_for_llama_cpp ? cast_for_llama_cpp(view, *options.dtype, keep)
                            : view.cast(*options.dtype, !keep);
  }
  return view;
}

bool is_for_servers(const ConvertOptions& options) {
  return options.quantize && schemes::is_compressed_tensors_type(*options.quantize);
}

/// Applies `quantize` or `size`.
QuantizedView quantize_for_target(const Checkpoint& view, const ConvertTarget& target,
                                  const Selector& keep, const std::string& prefix,
                                  const ConvertOptions& options, bool is_for_mlx_lm,
                                  JobWarnings& warnings) {
  const QuantizeOptions chosen = quantize_options(options, keep);
  if (is_for_mlx_lm) return {quantize_for_mlx_lm(view, *options.quantize, chosen, warnings)};
  return quantized(is_for_servers(options) && !options.plain
                       ? laid_out_for_servers(view, *options.quantize, warnings)
                       : view,
                   options.quantize.value_or(""), chosen,
                   {.prefix = prefix,
                    .file_overhead = options.size ? gguf_file_overhead(view, target, options) : 0,
                    .threads = options.threads});
}

/// Whether the view is a whole decoder that is to get mlx-lm's layout, or to lose it.
bool is_whole_decoder(const Checkpoint& view, const ConvertOptions& options) {
  return !options.plain && !models::is_gguf_model(view) &&
         obstacle_to_translation(view, options).why.empty() && family_of(view)->is_causal;
}

/// Without the biases of zeros that AutoGPTQ gives each layer, which no other runtime expects.
Checkpoint without_gptq_biases(const Checkpoint& view, const ConvertOptions& options,
                               JobWarnings& warnings) {
  const auto is_renamed = [](const TensorInfo& info) {
    return schemes::decoded_name(info) != info.name;
  };
  if (std::ranges::none_of(view.infos(), is_renamed) || !is_whole_decoder(view, options))
    return view;
  return without_zero_biases(
      models::Model(view),
      {.stop = options.stop, .on_warning = [&](const Warning& each) { warnings.report(each); }});
}

/// A decoded folder is for transformers, which knows neither mlx-lm's stacks nor its norms.
Checkpoint out_of_mlx_lm_layout(const Checkpoint& view) {
  const models::Model model(view);
  return is_in_mlx_lm_layout(model) ? in_hub_layout(in_standard_layout(model)) : view;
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

/// Applies `tokenizer`. `why_plain` is why the model is not translated, or empty.
Checkpoint replace_tokenizer(const Checkpoint& view, const ConvertTarget& target,
                             const ConvertOptions& options, std::string_view why_plain) {
  const io::Place folder = remote::locate(*options.tokenizer);
  if (target.kind != ConvertTarget::Kind::Gguf) return with_chosen_tokenizer(view, folder);
  if (models::is_gguf_model(view)) return gguf_with_chosen_tokenizer(view, folder);
  if (why_plain.empty()) return with_chosen_tokenizer(view, folder);
  fail(ErrorCode::InvalidArgument,
       "--tokenizer: {} would hold plain tensors, and no model with a tokenizer: {}",
       target.path.text(), why_plain);
}

/// `failure` is why an earlier try could not translate the model, or empty. `plan` gets the
/// result's `ConvertedView::plan`.
ConvertedView try_steps(const ModelAndAdapters& inputs, const ConvertTarget& target,
                        const ConvertOptions& options, const std::string& prefix,
                        const std::string& failure, std::vector<schemes::PlannedTensor>& plan,
                        JobWarnings& warnings) {
  Checkpoint view = inputs.model;
  const bool writes_gguf = target.kind == ConvertTarget::Kind::Gguf;
  const bool writes_folder = target.kind == ConvertTarget::Kind::ModelFolder;
  const bool was_gguf_file = view.format() == "gguf";
  if (was_gguf_file && writes_folder && !options.plain && !options.tokenizer && view.size() == 0 &&
      models::tokenizer::has_tokenizer(view.metadata())) {
    return {tokenizer_as_files(view)};
  }
  const bool was_gguf_model = models::is_gguf_model(view);
  const bool was_quantized = has_quantized_weights(view);
  // A GGUF model leaves its conventions to take an adapter that has transformers' names.
  const bool leaves_gguf = was_gguf_model && (writes_folder || !are_gguf_adapters(inputs.adapters));
  const bool enters_gguf = writes_gguf && (leaves_gguf || !was_gguf_model);
  const auto [why_plain, is_unexpected] = !failure.empty() ? Obstacle{failure, true}
                                          : leaves_gguf || enters_gguf
                                              ? obstacle_to_translation(view, options)
                                              : Obstacle();
  const bool translates = why_plain.empty();
  const char* runtime = enters_gguf ? "llama.cpp" : "transformers";
  if (is_unexpected) {
    warnings.warn("{}{}\n  so its tensors are converted as they are, and {} will not load them",
                  failure.empty() ? view.name() + ": " : "", why_plain, runtime);
  }
  const bool is_for_llama_cpp = writes_gguf && !options.plain && (translates || was_gguf_model);

  if (leaves_gguf && translates) view = translate_model(models::from_gguf, view);
  // Experts that are taken apart first keep their blocks unless an adapter changes them.
  if (enters_gguf && translates) {
    view = translate_model(
        [](const Checkpoint& model) { return with_experts_apart(models::Model(model)); }, view);
  }
  if (changes_values(options) && !options.plain && std::ranges::any_of(view.infos(), has_scales)) {
    view = with_conv1d_restored(models::Model(view),
                                dtype_before_keep(view, options).value_or(DType::F32),
                                engine::under_prefix(prefix, options.keep));
  }
  if (writes_folder && changes_values(options)) view = without_gptq_biases(view, options, warnings);
  view = merged_model({view, inputs.adapters}, options);
  if (options.tokenizer) view = replace_tokenizer(view, target, options, why_plain);
  if (enters_gguf && translates) view = translate_to_gguf(view, target, options);
  const bool is_for_mlx_lm = writes_folder && options.quantize &&
                             schemes::is_mlx_type(*options.quantize) &&
                             is_whole_decoder(view, options);
  const SideWeights side_weights =
      writes_folder && options.dtype ? open_side_weights(view, options) : SideWeights();
  const Selector keep = kept_tensors(view, side_weights, prefix, options, warnings);
  view = change_dtypes(view, keep, options, is_for_llama_cpp);
  if (quantizes(options)) {
    // `quantize` gives this warning itself, unless an earlier step has decoded the weights.
    if (was_quantized && !has_quantized_weights(view)) {
      warnings.warn("{}: its weights were quantised already, so they lose precision twice",
                    view.name());
    }
    QuantizedView made =
        quantize_for_target(view, target, keep, prefix, options, is_for_mlx_lm, warnings);
    view = made.view;
    plan = std::move(made.plan);
  }
  if (options.dtype)
    view = with_side_weights_cast(view, side_weights, *options.dtype, keep, options, warnings);
  if (writes_folder && was_quantized && !has_quantized_weights(view) &&
      is_whole_decoder(view, options)) {
    if (options.dequantize) view = out_of_mlx_lm_layout(view);
    view = out_of_servers_layout(view);
  }
  for (const RenameRule& rule : options.rename) view = rename_tensors(view, rule, warnings);

  if (options.plain || (writes_gguf && was_gguf_file)) return {view};
  if (!translates) {
    return {view, plain_tensors_note(runtime, why_plain.substr(0, why_plain.find('\n')))};
  }
  if (was_gguf_model && !leaves_gguf) {
    return {view,
            plain_tensors_note("transformers", "only a folder gets its names and order of rows")};
  }
  if (is_for_servers(options)) return {view, note_for_servers(view, writes_folder)};
  if (!writes_folder || !options.quantize || is_for_mlx_lm) return {view};
  const Family* family = family_of(view);
  if (family != nullptr && family->is_causal) {
    const std::string why = obstacle_to_translation(view, options).why;
    if (family->mlx_lm.reads_hub_layout || why.empty()) return {view};
    return {view, plain_tensors_note("mlx-lm", why)};
  }
  return {view,
          "This is no decoder that `loadstone architectures` lists. If mlx-lm stacks or transposes "
          "some of its weights as it loads them, --keep those."};
}

}  // namespace

std::string plain_tensors_note(std::string_view program, std::string_view why) {
  return fmt::format("These are plain tensors, not a model for {}: {}.", program, why);
}

QuantizeOptions quantize_options(const ConvertOptions& options, Selector keep) {
  return {std::move(keep), options.group_size, options.imatrix, options.tensor_type, options.size};
}

Checkpoint merged_model(const ModelAndAdapters& inputs, const ConvertOptions& options) {
  const Checkpoint& view = inputs.model;
  if (inputs.adapters.empty()) return view;
  // Merging decodes weights itself, but cannot be told the group size of a model that has no
  // config. `dequantize` can.
  const bool decodes_first = options.dequantize && options.group_size != 0;
  return lora::merge_adapters(decodes_first ? decode_scaled_weights(view, options) : view,
                              inputs.adapters, dtype_before_keep(view, options));
}

ConvertedView apply_steps(const ModelAndAdapters& inputs, const ConvertTarget& target,
                          const ConvertOptions& options, JobWarnings& warnings,
                          const std::string& prefix) {
  const auto attempt = [&](const std::string& failure) {
    std::vector<schemes::PlannedTensor> plan;
    ConvertedView converted = try_steps(inputs, target, options, prefix, failure, plan, warnings);
    converted.plan = std::move(plan);
    return converted;
  };
  try {
    return attempt({});
  } catch (const Untranslatable& failure) {
    if (options.mmproj) throw;  // A tower is of no use beside plain tensors.
    if (options.tokenizer && target.kind == ConvertTarget::Kind::Gguf) throw;  // Nor is this.
    return attempt(failure.what());
  }
}

}  // namespace loadstone::ops
