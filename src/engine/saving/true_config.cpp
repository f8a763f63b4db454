#include "engine/saving/true_config.h"

#include <algorithm>

#include "core/messages.h"
#include "core/strings.h"
#include "engine/main_dtype.h"
#include "engine/quantization/scaled_weight.h"
#include "formats/config_edits.h"
#include "formats/sets/side_files.h"

namespace loadstone::engine {
namespace {

const ScaledWeight* mlx_weight(const Catalog& catalog, std::size_t index) {
  const bool is_mlx = catalog.info(index).quantization == formats::kMlx;
  return is_mlx ? ScaledWeight::of(catalog.step(index)) : nullptr;
}

/// The config knows MLX's layers by name.
bool has_renamed_mlx_weights(const Catalog& catalog) {
  for (std::size_t i = 0; i < catalog.size(); ++i) {
    const ScaledWeight* weight = mlx_weight(catalog, i);
    if (weight != nullptr && weight->recipe().name != catalog.info(i).name) return true;
  }
  return false;
}

std::string with_true_quantization(const Catalog& catalog, const SideFile& config) {
  std::vector<formats::MlxLayer> mlx_layers;
  std::vector<std::string> plain_modules;
  bool has_other_schemes = false;
  std::optional<std::size_t> foreign;  // To MLX.
  for (std::size_t i = 0; i < catalog.size(); ++i) {
    const TensorInfo& info = catalog.info(i);
    if (const ScaledWeight* weight = mlx_weight(catalog, i)) {
      try {
        mlx_layers.push_back({std::string(module_of(info.name)), layout_of(*weight),
                              weight->part(formats::Role::GlobalScale) != nullptr});
      } catch (const Error& error) {
        fail_at(catalog.describe(i), error);
      }
    } else if (!info.quantization.empty()) {
      has_other_schemes = true;
      if (!foreign && info.quantization != formats::kMlx) foreign = i;
    } else if (info.shape.size() == 2 && info.name.ends_with(".weight")) {
      plain_modules.emplace_back(module_of(info.name));
    }
  }
  if (!mlx_layers.empty() && foreign) {
    fail(ErrorCode::Unsupported,
         "{}: it is {}, and no config describes that beside MLX's weights; dequantize it first",
         catalog.describe(*foreign), catalog.info(*foreign).quantization);
  }
  if (!mlx_layers.empty()) return formats::config_for_mlx(config, mlx_layers);
  if (has_other_schemes) return formats::config_with_plain_modules(config, plain_modules);
  return formats::config_without_quantization(config);
}

}  // namespace

formats::MadeFiles true_side_files(const Catalog& catalog) {
  formats::MadeFiles files = catalog.origin().description.made_files;
  const std::optional<SideFile> stored = catalog.origin().side_file(formats::kConfigFile);
  if (!stored) return files;
  SideFile config{stored->name, std::string(without_byte_order_mark(stored->content))};
  const Entries& entries = catalog.entries();
  if (entries.scales_changed || has_renamed_mlx_weights(catalog)) {
    config.content = with_true_quantization(catalog, config);
  }
  // A config names the dtype that the model computes in, which is never an 8-bit one.
  const auto dtype = entries.was_cast ? main_float_dtype(entries.infos) : std::nullopt;
  if (dtype && dtype_info(*dtype).block_bytes >= 2) {
    config.content = formats::config_with_dtype(std::move(config.content), *dtype);
  }
  if (config.content != stored->content) {
    files.insert_or_assign(std::string(formats::kConfigFile), std::move(config.content));
  }
  return files;
}

}  // namespace loadstone::engine
