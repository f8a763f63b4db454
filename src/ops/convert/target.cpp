#include "ops/convert/target.h"

#include <algorithm>

#include "core/messages.h"
#include "engine/catalog.h"
#include "formats/sets/destination.h"
#include "formats/sets/leftovers.h"
#include "formats/sets/side_files.h"
#include "io/folder.h"
#include "ops/convert/quantized_tensors.h"
#include "schemes/scaled_weight.h"

namespace loadstone::ops {

ConvertTarget resolve_target(const Path& destination, const ConvertOptions& options) {
  using enum ConvertTarget::Kind;
  const formats::Destination resolved = formats::resolve_destination(destination, options.to, "");
  const std::string_view format = resolved.format->name;
  if (format == "gguf") return {destination, Gguf, format};
  return {destination, resolved.is_model_folder ? ModelFolder : OtherFile, format};
}

void require_target_holds(const ConvertTarget& target, const Checkpoint& view,
                          const ConvertOptions& options) {
  const bool is_gguf = target.kind == ConvertTarget::Kind::Gguf;
  const auto found = std::ranges::find_if(view.infos(), is_gguf ? has_scales : is_in_blocks);
  if (found == view.infos().end()) return;
  if (options.quantize && options.keep.empty()) {
    fail(ErrorCode::InvalidArgument,
         "{} cannot hold {}: MLX's types and those for servers, such as mlx-4 and fp8, go to a "
         "folder, and the others to a .gguf file",
         target.path.text(), *options.quantize);
  }
  // As plain tensors, a weight's codes and scales may well be of dtypes that GGUF has.
  if (is_gguf && options.plain) return;
  schemes::require_decodable(engine::Catalog::of(view));
  fail(ErrorCode::Unsupported, "{} cannot hold tensor \"{}\", which is quantised ({}); {}",
       target.path.text(), found->name, is_gguf ? found->quantization : found->dtype_name(),
       options.keep.empty() ? "give --dequantize" : "it must not be kept");
}

void check_leftover_files(const ConvertTarget& target, const Checkpoint& view,
                          const ConvertOptions& options, JobWarnings& warnings) {
  if (target.kind != ConvertTarget::Kind::ModelFolder) return;
  const Path& folder = target.path;
  if (!options.lora.empty() && io::entry_exists(folder / "adapter_config.json")) {
    fail(ErrorCode::Unsupported,
         "{} holds an adapter, which transformers would add to the merged weights again; write to "
         "another folder",
         folder.text());
  }
  // A save warns of leftovers itself only if the weights bring side files of their own.
  const formats::Description& source = engine::Catalog::of(view).origin().description;
  if (!source.model_folder.empty() && io::is_same_folder(source.model_folder.path, folder)) return;
  if (!source.components.empty()) return;
  if (source.deferred_files.make || !source.borrowed_files.empty() ||
      view.side_file(formats::kConfigFile))
    return;
  std::vector<Path> brought;
  for (const auto& name :
       formats::find_side_files(source.model_folder, source.set_name, folder, source.made_files)
           .names) {
    brought.push_back(folder / name);
  }
  for (const Warning& warning : formats::leftover_side_files(folder, brought))
    warnings.report(warning);
}

}  // namespace loadstone::ops
