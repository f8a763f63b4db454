#include "commands/convert_steps.h"

#include <algorithm>
#include <array>

#include "commands/convert_names.h"
#include "commands/convert_target.h"
#include "fail.h"
#include "loadstone/model_config.h"
#include "loadstone/model_gguf.h"
#include "terminal/console.h"

namespace loadstone::cli {
namespace {

bool is_gguf_model(const Checkpoint& view) {
  return view.format() == "gguf" && view.metadata().contains("general.architecture") &&
         view.contains("token_embd.weight");
}

bool is_known_architecture(const Checkpoint& view) {
  constexpr std::array kKnown{"gemma3", "qwen3", "qwen2", "llama"};
  return std::ranges::count(kKnown, models::detect_architecture(view).value_or("")) != 0;
}

/// Why the model's conventions are not changed between transformers' and llama.cpp's, if so.
std::string_view why_plain(const Checkpoint& view, const Convert& command) {
  if (command.plain) return "--plain was given";
  if (command.root || !command.include.empty() || !command.rename.empty()) {
    return "--root, --include and --rename work on tensors, not on a model";
  }
  if (!is_gguf_model(view) && !view.side_file("config.json"))
    return "the source has no config.json";
  if (!is_known_architecture(view)) return "the source is no Gemma 3, Qwen3, Qwen2 or Llama model";
  return {};
}

Checkpoint translated(Checkpoint (*translate)(const Checkpoint&), const Checkpoint& view) {
  try {
    return translate(view);
  } catch (const Error& error) {
    fail(error.code(), "{}\n  --plain would write the tensors as they are", error.what());
  }
}

/// A model with scaled weights computes in the dtype of its other tensors, as its peers decode it.
std::optional<DType> decoded_dtype(const Checkpoint& view, const Convert& command) {
  if (command.dtype) return command.dtype;
  if (std::ranges::none_of(view.infos(), has_scales)) return std::nullopt;
  const auto size_if_plain = [](const TensorInfo& info) -> std::uint64_t {
    const bool is_half = info.dtype == DType::F16 || info.dtype == DType::BF16;
    return (is_half || info.dtype == DType::F32) && !has_scales(info) ? info.bytes : 0;
  };
  const TensorInfo& largest = *std::ranges::max_element(view.infos(), {}, size_if_plain);
  return size_if_plain(largest) == 0 ? DType::F32 : largest.dtype;
}

/// For a step before `--keep`, which may spare a weight from `--dtype`.
std::optional<DType> early_dtype(const Checkpoint& view, const Convert& command) {
  return decoded_dtype(view, command.keep.empty() ? command : Convert{});
}

Checkpoint without_scales(const Checkpoint& view, const Convert& command) {
  if (command.quantize) return view.dequantize({.keep = !Selector(has_scales)});
  return view.dequantize({.dtype = early_dtype(view, command).value_or(DType::F32),
                          .keep = !Selector(has_scales),
                          .group_size = command.group_size});
}

Checkpoint merged(const Checkpoint& view, const std::string& path, const Convert& command) {
  const Adapter adapter = open_adapter(path, {.limits = command.open.limits});
  // Without a config, only `dequantize` can be told the group size.
  const bool decodes_first = command.dequantize && command.group_size != 0;
  return (decodes_first ? without_scales(view, command) : view)
      .merge_lora(adapter, early_dtype(view, command));
}

Checkpoint as_gguf_model(Checkpoint view, const Convert& command) {
  if (command.dequantize || command.dtype || command.quantize) view = without_scales(view, command);
  require_held(Target::Gguf, view, command);
  return translated(models::to_gguf, view);
}

Checkpoint cast(const Checkpoint& view, DType dtype, const Selector& keep, bool is_for_llama_cpp) {
  if (!is_for_llama_cpp) return view.cast(dtype, !keep);
  if (dtype != DType::F32 && dtype != DType::F16 && dtype != DType::BF16) {
    fail(ErrorCode::InvalidArgument,
         "--dtype {}: llama.cpp runs F32, F16, BF16 and the types of --quantize", to_string(dtype));
  }
  // It needs norms and biases in F32.
  return view.cast(dtype,
                   [&](const TensorInfo& info) { return !keep(info) && info.shape.size() >= 2; });
}

bool has_quantized_weights(const Checkpoint& view) {
  return std::ranges::any_of(view.infos(), has_scales) ||
         std::ranges::any_of(view.infos(), is_in_blocks);
}

Checkpoint recoded(Checkpoint view, const Convert& command, bool is_for_llama_cpp,
                   bool was_quantized) {
  const Selector keep = selector("--keep", command.keep, view);
  if (command.dequantize) {
    view = view.dequantize({.dtype = decoded_dtype(view, command).value_or(DType::F32),
                            .keep = keep,
                            .group_size = command.group_size});
  }
  if (command.dtype) view = cast(view, *command.dtype, keep, is_for_llama_cpp);
  if (!command.quantize) return view;
  if (was_quantized && !has_quantized_weights(view)) {  // The library can no longer tell.
    report_warning(view.name() +
                   ": its weights were quantised already, so they lose precision twice");
  }
  return view.quantize(*command.quantize, {.keep = keep, .group_size = command.group_size});
}

std::string plain_note(std::string_view program, std::string_view why) {
  return fmt::format("These are plain tensors, not a model for {}: {}.", program, why);
}

}  // namespace

Converted convert(const Checkpoint& source, const Convert& command) {
  Checkpoint view = picked(source, command);
  const Target target = target_of(command);
  const bool was_gguf_model = is_gguf_model(view);
  const bool was_quantized = has_quantized_weights(view);
  const bool leaves_gguf = was_gguf_model && (target == Target::Folder || command.lora);
  const bool enters_gguf = target == Target::Gguf && (leaves_gguf || !was_gguf_model);
  const std::string_view plain = leaves_gguf || enters_gguf ? why_plain(view, command) : "";
  const bool is_for_llama_cpp =
      target == Target::Gguf && !command.plain && (plain.empty() || was_gguf_model);

  if (leaves_gguf && plain.empty()) view = translated(models::from_gguf, view);
  if (command.lora) view = merged(view, *command.lora, command);
  if (enters_gguf && plain.empty()) view = as_gguf_model(view, command);
  view = recoded(view, command, is_for_llama_cpp, was_quantized);
  for (const RenameRule& rule : command.rename) view = renamed(view, rule);
  require_held(target, view, command);
  if (target == Target::Folder) check_leftovers(view, command);

  if (command.plain || (target == Target::Gguf && source.format() == "gguf")) return {view};
  if (!plain.empty()) return {view, plain_note(enters_gguf ? "llama.cpp" : "transformers", plain)};
  if (was_gguf_model && !leaves_gguf) {
    return {view, plain_note("transformers", "only a folder gets its names and order of rows")};
  }
  if (target == Target::Folder && command.quantize && !is_known_architecture(view)) {
    return {view,
            "This is no Gemma 3, Qwen3, Qwen2 or Llama model. If mlx-lm stacks or transposes "
            "some of its weights as it loads them, --keep those."};
  }
  return {view};
}

}  // namespace loadstone::cli
