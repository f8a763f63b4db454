#include <algorithm>
#include <cmath>

#include "core/messages.h"
#include "core/stop.h"
#include "formats/sets/choose.h"
#include "formats/sets/side_files.h"
#include "formats/sets/trainer_runs.h"
#include "io/wait_notices.h"
#include "ops/lora/gguf_adapter.h"
#include "ops/lora/layouts.h"
#include "ops/open_places.h"
#include "remote/locate.h"
#include "schemes/scheme.h"

namespace loadstone {
namespace {

using formats::Settings;
using lora::AdapterContents;

using lora::kAdapterConfig;

struct AdapterLayout {
  std::string_view name;
  /// A folder's weights are the first of these that it has. If none is given, all its safetensors.
  std::vector<std::string> files;
  decltype(&lora::read_peft) read;
};

/// The tensors cannot tell: mlx-lm and go-mlx name theirs alike.
AdapterLayout layout_for(const Settings& config) {
  if (config["lora_parameters"].exists() || config["fine_tune_type"].exists()) {
    return {"mlx-lm", {lora::kMlxLmAdapterFile}, lora::read_mlx_lm};
  }
  if (config["peft_type"].exists() || config["r"].exists() || config["lora_alpha"].exists()) {
    return {"peft",
            {"adapter_model.safetensors", "adapter_model.bin", "model.safetensors",
             "model.safetensors.index.json", "pytorch_model.bin"},
            lora::read_peft};
  }
  return {"go-mlx", {}, lora::read_go_mlx};
}

std::vector<io::Place> weights_in(const io::Place& folder, const AdapterLayout& layout) {
  for (const std::string& file : layout.files) {
    if ((folder / file).exists()) return {folder / file};
  }
  std::vector<io::Place> found;
  for (const std::string& file : folder.list().files) {
    if (layout.files.empty() && file.ends_with(".safetensors") && !file.starts_with('.')) {
      found.push_back(folder / file);
    }
  }
  if (!found.empty()) return found;
  fail(ErrorCode::FileNotFound,
       "{}: the config is {}'s, but there is no {}; give the path of the weights file",
       folder.path.text(), layout.name,
       layout.files.empty() ? "adapter.safetensors" : layout.files.front());
}

Settings config_in(const io::Place& folder, const Limits& limits, formats::FileVersions& versions) {
  const io::Place file = folder / kAdapterConfig;
  const std::shared_ptr<const Source> source = file.open();
  versions.emplace(file.store->absolute(file.path), file.store->version(file.path, *source));
  return Settings::parse(formats::read_side_file(*source, limits), file.path);
}

void require_plain_tensors(const engine::Catalog& tensors) {
  if (tensors.size() == 0) fail(ErrorCode::Malformed, "{}: it holds no tensors", tensors.place());
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    tensors.require_known(i);
    if (schemes::is_quantized(tensors.info(i))) {
      fail(ErrorCode::Unsupported, "{}: it is quantised, which an adapter's tensors may not be",
           tensors.describe(i));
    }
  }
}

/// PEFT saves an adapter that has a name in a subfolder of that name.
io::Place named_adapter_or_itself(const io::Place& place) {
  if (!place.is_folder() || (place / kAdapterConfig).exists()) return place;
  std::vector<std::string> names = place.list().folders;
  std::erase_if(names,
                [&](const std::string& name) { return !(place / name / kAdapterConfig).exists(); });
  if (names.size() > 1) {
    fail(ErrorCode::FileNotFound, "{}: it holds the adapters {}; give the folder of one",
         place.path.text(), listed(names));
  }
  return names.empty() ? place : place / names.front();
}

/// Reads weights that need no config. False if they are not such.
bool read_without_config(const Checkpoint& weights, bool has_config, AdapterContents& contents) {
  const engine::Catalog& tensors = engine::Catalog::of(weights);
  if (weights.format() == "gguf") {
    contents.layout = "GGUF";
    const Checkpoint decoded = weights.dequantize();
    lora::read_gguf_adapter(engine::Catalog::of(decoded), contents);
    return true;
  }
  const auto has = [&](const char* glob) { return weights.filter(glob).size() != 0; };
  const bool lacks_its_config =
      tensors.origin().description.set_name.starts_with("adapter") || has("*.lora_a");
  if (!lora::has_one_file_names(tensors) && (has_config || lacks_its_config)) return false;
  contents.layout = "a one-file LoRA";
  lora::read_one_file(tensors, contents);
  if (has("base_model.model.*") && !has("*.alpha")) {
    contents.warnings.push_back(
        {WarningCode::Nonstandard,
         fmt::format("{}: it has PEFT's names and no {}, so lora_alpha is taken to be the rank",
                     contents.place, kAdapterConfig)});
  }
  return true;
}

}  // namespace

Adapter::Adapter(std::shared_ptr<const AdapterContents> contents)
    : contents_(std::move(contents)) {}

std::vector<Warning> Adapter::warnings() const { return contents_->warnings; }

Adapter Adapter::scaled(double scale) const {
  if (!std::isfinite(static_cast<float>(scale))) {
    fail(ErrorCode::InvalidArgument, "{}: its strength {} is no finite number", contents_->place,
         scale);
  }
  Adapter scaled = *this;
  scaled.strength_ *= scale;
  return scaled;
}

Adapter open_adapter(const std::filesystem::path& path, const OpenOptions& options) {
  const StopScope scope(options.stop);
  const io::WaitScope waits(options.on_warning);
  const auto contents = std::make_shared<AdapterContents>();
  const io::Place given = named_adapter_or_itself(
      formats::latest_checkpoint_or_itself(remote::locate(path), contents->warnings));
  const bool is_folder = given.is_folder();
  const io::Place folder = is_folder ? given : given.parent();
  if (!is_folder && !given.exists()) {
    fail(ErrorCode::FileNotFound, "{}: there is no such adapter folder or file{}",
         given.path.text(), remote::hub_suggestion(given.path));
  }
  const auto lack_of_config = [&] {
    return Error(ErrorCode::FileNotFound,
                 fmt::format("{}: there is no {} {} it, to give the adapter's layout and scale",
                             given.path.text(), kAdapterConfig, is_folder ? "in" : "beside"));
  };
  std::optional<Settings> config;
  if ((folder / kAdapterConfig).exists())
    config = config_in(folder, options.limits, contents->file_versions);
  if (!config && is_folder && formats::find_sets(folder.list().files).empty())
    throw lack_of_config();
  const bool is_weights = !config || (!is_folder && given.path.filename() != kAdapterConfig);
  const Checkpoint weights = ops::open_places(
      is_weights ? std::vector{given} : weights_in(folder, layout_for(*config)), options);
  if (weights.format() != "gguf") require_plain_tensors(engine::Catalog::of(weights));

  contents->place = weights.name();
  contents->sources = engine::Catalog::of(weights).origin().description.sources;
  std::ranges::copy(weights.warnings(), std::back_inserter(contents->warnings));
  contents->file_versions.merge(weights.file_versions());
  if (read_without_config(weights, config.has_value(), *contents))
    return AdapterContents::adapter(contents);
  if (!config) throw lack_of_config();
  const AdapterLayout layout = layout_for(*config);
  contents->layout = layout.name;
  contents->folder = folder;
  layout.read(*config, engine::Catalog::of(weights), *contents);
  return AdapterContents::adapter(contents);
}

}  // namespace loadstone
