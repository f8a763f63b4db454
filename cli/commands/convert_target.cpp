#include "commands/convert_target.h"

#include <strings.h>

#include <algorithm>
#include <filesystem>

#include "fail.h"
#include "loadstone/save.h"
#include "terminal/console.h"

namespace loadstone::cli {

/// The library knows what a path means, and a writer that never commits touches nothing.
Target target_of(const Convert& command) {
  const std::filesystem::path file = Writer(command.destination, {{"weight", DType::F32, {1}}},
                                            {.format = command.destination_format})
                                         .files()
                                         .front();
  const bool is_folder = file.filename() != std::filesystem::path(command.destination).filename() ||
                         std::filesystem::is_directory(command.destination);
  const std::string format = command.destination_format.empty() ? file.extension().string()
                                                                : '.' + command.destination_format;
  if (strcasecmp(format.c_str(), ".gguf") == 0) return Target::Gguf;
  return is_folder ? Target::Folder : Target::OtherFile;
}

bool has_scales(const TensorInfo& info) { return !info.quantization.empty(); }

bool is_in_blocks(const TensorInfo& info) {
  return info.dtype != DType::Unknown && dtype_info(info.dtype).kind == DTypeKind::Quantized;
}

void require_held(Target target, const Checkpoint& view, const Convert& command) {
  const bool is_gguf = target == Target::Gguf;
  const auto found = std::ranges::find_if(view.infos(), is_gguf ? has_scales : is_in_blocks);
  if (found == view.infos().end()) return;
  if (command.quantize && command.keep.empty()) {
    fail(ErrorCode::InvalidArgument,
         "{} cannot hold {}: MLX's types, such as mlx-4, go to a folder, and the others to a .gguf "
         "file",
         command.destination, *command.quantize);
  }
  if (is_gguf && command.plain) return;  // The parts may be of dtypes that GGUF has.
  fail(ErrorCode::Unsupported, "{} cannot hold tensor \"{}\", which is quantised ({}); {}",
       command.destination, found->name, is_gguf ? found->quantization : found->dtype_name(),
       command.keep.empty() ? "give --dequantize" : "it must not be kept");
}

void check_leftovers(const Checkpoint& view, const Convert& command) {
  const std::filesystem::path folder = command.destination;
  std::error_code absent;
  if (command.lora && exists(folder / "adapter_config.json", absent)) {
    fail(ErrorCode::Unsupported,
         "{} holds an adapter, which transformers would add to the merged weights again; write to "
         "another folder",
         command.destination);
  }
  if (exists(folder / "config.json", absent) && !view.side_file("config.json")) {
    report_warning(fmt::format("{} stays, though it did not come with these weights",
                               (folder / "config.json").string()));
  }
  if (command.destination_format.empty() || command.destination_format == "safetensors") return;
  for (const char* preferred : {"model.safetensors", "model.safetensors.index.json"}) {
    if (!exists(folder / preferred, absent)) continue;
    report_warning(fmt::format("{} stays, and loaders will open it in place of the new weights",
                               (folder / preferred).string()));
  }
}

}  // namespace loadstone::cli
