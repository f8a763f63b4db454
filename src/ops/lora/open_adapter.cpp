#include <algorithm>

#include "core/messages.h"
#include "core/stop.h"
#include "formats/sets/side_files.h"
#include "formats/sets/trainer_runs.h"
#include "io/wait_notices.h"
#include "ops/lora/layouts.h"
#include "ops/open_places.h"
#include "remote/locate.h"
#include "schemes/scheme.h"

namespace loadstone {
namespace {

using formats::Settings;
using lora::AdapterContents;

constexpr std::string_view kAdapterConfig = "adapter_config.json";

struct AdapterLayout {
  std::string_view name;
  /// A folder's weights are the first of these that it has. If none is given, all its safetensors.
  std::vector<std::string> files;
  decltype(&lora::read_peft) read;
};

/// The tensors cannot tell: mlx-lm and go-mlx name theirs alike.
AdapterLayout layout_for(const Settings& config) {
  if (config["lora_parameters"].exists() || config["fine_tune_type"].exists()) {
    return {"mlx-lm", {"adapters.safetensors"}, lora::read_mlx_lm};
  }
  if (config["peft_type"].exists() || config["r"].exists() || config["lora_alpha"].exists()) {
    return {"peft", {"adapter_model.safetensors", "adapter_model.bin"}, lora::read_peft};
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
       folder.path.native(), layout.name,
       layout.files.empty() ? "adapter.safetensors" : layout.files.front());
}

Settings config_in(const io::Place& folder, const io::Place& given, const Limits& limits,
                   formats::FileVersions& versions) {
  if (!given.is_folder() && !given.exists()) {
    fail(ErrorCode::FileNotFound, "{}: there is no such adapter folder or file",
         given.path.native());
  }
  const io::Place file = folder / kAdapterConfig;
  if (!file.exists()) {
    fail(ErrorCode::FileNotFound,
         "{}: there is no {} {} it, to give the adapter's layout and scale", given.path.native(),
         kAdapterConfig, folder.path == given.path ? "in" : "beside");
  }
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

}  // namespace

Adapter::Adapter(std::shared_ptr<const AdapterContents> contents)
    : contents_(std::move(contents)) {}

std::vector<Warning> Adapter::warnings() const { return contents_->warnings; }

Adapter open_adapter(const std::filesystem::path& path, const OpenOptions& options) {
  const StopScope scope(options.stop);
  const io::WaitScope waits(options.on_warning);
  const auto contents = std::make_shared<AdapterContents>();
  const io::Place given =
      formats::latest_checkpoint_or_itself(remote::locate(path), contents->warnings);
  const bool is_folder = given.is_folder();
  const io::Place folder = is_folder ? given : given.parent();
  const Settings config = config_in(folder, given, options.limits, contents->file_versions);
  const AdapterLayout layout = layout_for(config);
  const bool is_weights = !is_folder && given.path.filename() != kAdapterConfig;
  const Checkpoint weights =
      ops::open_places(is_weights ? std::vector{given} : weights_in(folder, layout), options);
  require_plain_tensors(engine::Catalog::of(weights));

  contents->layout = layout.name;
  contents->place = weights.name();
  contents->folder = folder;
  std::ranges::copy(weights.warnings(), std::back_inserter(contents->warnings));
  contents->file_versions.merge(weights.file_versions());
  layout.read(config, engine::Catalog::of(weights), *contents);
  return AdapterContents::adapter(contents);
}

}  // namespace loadstone
