#include "ops/convert/adapter_layouts.h"

#include "core/messages.h"
#include "loadstone/model_gguf.h"
#include "models/model.h"
#include "ops/lora/standard_updates.h"
#include "ops/tokenizer/with_tokenizer.h"

namespace loadstone::ops {
namespace {

constexpr std::string_view kToPeft = "peft";
constexpr std::string_view kToMlxLm = "mlx-lm";

/// A folder takes along the tokenizer that the adapter was trained with. A GGUF adapter cannot.
Checkpoint with_own_tokenizer(const Checkpoint& converted, const Checkpoint& base,
                              const Adapter& adapter, const ConvertTarget& target,
                              JobWarnings& warnings) {
  const std::optional<io::Place> folder =
      folder_of_other_tokenizer(models::is_gguf_model(base) ? models::from_gguf(base) : base,
                                lora::AdapterContents::of(adapter).folder);
  if (!folder) return converted;
  if (target.kind == ConvertTarget::Kind::Gguf) {
    warnings.warn(
        "{}: its tokenizer, template or generation config is not the base's, and a GGUF adapter "
        "cannot hold those; convert the base with this folder as --tokenizer",
        folder->path.text());
    return converted;
  }
  const engine::Catalog& catalog = engine::Catalog::of(converted);
  formats::Description description = catalog.origin().description;
  description.model_folder = {folder->store, folder->store->absolute(folder->path)};
  return catalog.view(std::move(description), catalog.entries());
}

}  // namespace

void check_base_usage(const ConvertOptions& options) {
  if (!options.base && (options.to == kToPeft || options.to == kToMlxLm)) {
    fail(ErrorCode::InvalidArgument, "--to {} is the layout of an adapter, and needs --base",
         options.to);
  }
  const bool picks_tensors = options.root || !options.include.empty() || !options.exclude.empty() ||
                             !options.rename.empty();
  if (options.base &&
      (picks_tensors || !options.lora.empty() || options.plain || options.quantize ||
       options.size || options.dequantize || !options.keep.empty() || options.mmproj ||
       options.tokenizer || options.max_shard_size != 0)) {
    fail(ErrorCode::InvalidArgument,
         "--base converts one whole adapter; only --dtype, --lora-scale, --architecture and the "
         "flags for metadata change the result");
  }
}

ConvertOptions for_saving_adapter(ConvertOptions options) {
  if (options.to == kToPeft || options.to == kToMlxLm) options.to.clear();
  return options;
}

Checkpoint converted_adapter(const Checkpoint& source, const ConvertTarget& target,
                             const ConvertOptions& options, JobWarnings& warnings) {
  const bool names_layout = options.to == kToPeft || options.to == kToMlxLm;
  const bool is_gguf = target.kind == ConvertTarget::Kind::Gguf && !names_layout;
  if (!is_gguf &&
      (target.kind != ConvertTarget::Kind::ModelFolder || target.format != "safetensors")) {
    fail(ErrorCode::InvalidArgument,
         "{}: with --base, the destination is a .gguf file for llama.cpp, or a folder for PEFT or "
         "mlx-lm",
         target.path.text());
  }
  const OpenOptions opening{.limits = options.limits, .stop = options.stop};
  const Adapter adapter = open_adapter(source.name(), opening)
                              .scaled(options.lora_scale.empty() ? 1 : options.lora_scale.front());
  Checkpoint base = open(*options.base, opening);
  if (options.architecture) base = models::as_family(base, *options.architecture);
  const auto write = is_gguf                  ? lora::as_gguf_adapter
                     : options.to == kToMlxLm ? lora::as_mlx_lm_adapter
                                              : lora::as_peft_adapter;
  Checkpoint converted = with_own_tokenizer(write(base, adapter), base, adapter, target, warnings);
  warnings.report_all_of(source);
  warnings.report_all_of(base);
  if (!options.dtype) return converted;
  if (*options.dtype != DType::F32 && *options.dtype != DType::F16 &&
      *options.dtype != DType::BF16) {
    fail(ErrorCode::InvalidArgument, "--dtype {}: an adapter is F32, F16 or BF16",
         to_string(*options.dtype));
  }
  return converted.cast(*options.dtype);
}

}  // namespace loadstone::ops
