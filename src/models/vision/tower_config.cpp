#include "models/vision/tower_config.h"

#include <array>
#include <cmath>

#include "core/messages.h"
#include "models/blocks/decoder.h"
#include "models/blocks/keys.h"
#include "models/vision/shared_rows.h"
#include "schemes/ggml/ggml.h"

namespace loadstone::models::vision {
namespace {

using formats::Settings;
using Channels = std::array<double, 3>;

/// `Hyperparameters` and `KeyWriter` take their tables in this form.
Family as_tables(KeyRows keys, TensorRows tensors = {}) {
  Family tables;
  tables.keys = std::move(keys);
  tables.tensors = std::move(tensors);
  tables.llama_cpp.name = "clip.vision";
  return tables;
}

/// transformers 5 saves it inside the processor's config, and prefers that to the older file.
Settings preprocessor_config(const Checkpoint& model) {
  if (const std::optional<SideFile> file = model.side_file("processor_config.json")) {
    Settings nested = Settings::parse(file->content, file->name)["image_processor"];
    if (nested.is_set()) return nested;
  }
  if (const std::optional<SideFile> file = model.side_file("preprocessor_config.json")) {
    return Settings::parse(file->content, file->name);
  }
  fail(ErrorCode::FileNotFound,
       "{}: there is no preprocessor_config.json with it, nor an image_processor in "
       "processor_config.json, to tell how pictures are normalised; copy one from the base model",
       model.name());
}

/// A single number stands for all three colours.
Channels channels_of(const Settings& value) {
  const std::vector<Settings> items = value.is_list() ? value.items() : std::vector(3, value);
  Channels channels{};
  if (items.size() != channels.size()) value.refuse("not a number or a list of three");
  for (std::size_t i = 0; i < channels.size(); ++i) {
    channels.at(i) = items[i].number().value_or(NAN);
    if (!std::isfinite(channels.at(i))) items[i].refuse("not a finite number");
  }
  return channels;
}

/// llama.cpp always divides by 255 and then normalises. Any other factor goes into the mean and
/// the deviation, which gives the same pixels.
void write_normalization(gguf::KeyWriter& file) {
  const Hyperparameters& settings = file.model();
  const Settings rescale = settings.or_default(kRescaleFactor.key);
  const double factor = 255 * (settings.flag(kRescales.key) ? *rescale.number() : 1);
  if (!std::isfinite(factor) || factor <= 0) rescale.refuse("not a positive number");
  Channels mean{0, 0, 0};
  Channels deviation{1, 1, 1};
  if (settings.flag(kNormalizes.key)) {
    mean = channels_of(settings.or_default(kImageMean.key));
    deviation = channels_of(settings.or_default(kImageStd.key));
  }
  if (std::ranges::count(deviation, 0.0) != 0) {
    settings[kImageStd.key].refuse("and pixels are divided by it");
  }
  const auto write = [&](const KeyRow& row, const Channels& channels) {
    MetadataValue::List list;
    for (const double value : channels) list.emplace_back(static_cast<float>(value / factor));
    file.set(row.gguf, std::move(list));
  };
  write(kImageMean, mean);
  write(kImageStd, deviation);
}

void warn_of_fixed_flags(gguf::KeyWriter& file) {
  for (const KeyRow& row : file.model().family().keys) {
    if (row.in_llama_cpp.empty()) continue;
    const std::string given = fmt::to_string(file.model().flag(row.key));
    if (given == row.in_llama_cpp) continue;
    file.warn(fmt::format("{} is {}", row.key, given),
              fmt::format("always works as if it were {}", row.in_llama_cpp));
  }
}

/// With neither flag, llama.cpp uses the quick GELU.
void write_activation(const Hyperparameters& tower, Metadata& metadata) {
  const Settings given = tower.or_default(kTowerActivation.key);
  const std::string quoted = given.json();
  const std::string_view function = gguf::same_activation(quoted);
  if (function == R"("gelu")") {
    metadata["clip.use_gelu"] = true;
  } else if (function == R"("silu")") {
    metadata["clip.use_silu"] = true;
  } else if (function != R"("quick_gelu")") {
    given.refuse("and llama.cpp's towers have only gelu, quick_gelu and silu",
                 ErrorCode::Unsupported);
  }
}

}  // namespace

TowerConfig::TowerConfig(const Model& model)
    : tower_(*model.hyperparameters().family().tower),
      text_hidden_size_(std::to_string(model.hyperparameters().size(keys::kHiddenSize.key))),
      encoder_tables_(
          as_tables(with_keys(tower_.keys,
                              {derived_key(kTextHiddenSize, text_hidden_size_, "projection_dim")}),
                    tower_.tensors)),
      preprocessor_tables_(as_tables(tower_.preprocessor_keys)),
      sizes_(encoder_tables_, model.hyperparameters().whole_config(), "vision_config"),
      preprocessor_(preprocessor_tables_, preprocessor_config(model.checkpoint())) {}

gguf::WrittenConfig TowerConfig::for_llama_cpp() const {
  gguf::WrittenConfig written = gguf::write_config(sizes_);
  require_multiple(sizes_, keys::kHiddenSize.key, sizes_.size(keys::kHeads.key), "the heads");
  gguf::KeyWriter encoder(sizes_);
  gguf::KeyWriter preprocessor(preprocessor_);
  write_normalization(preprocessor);
  warn_of_fixed_flags(preprocessor);
  tower_.write(encoder, preprocessor);
  for (gguf::KeyWriter* file : {&encoder, &preprocessor}) {
    gguf::WrittenConfig part = std::move(*file).finish();
    written.metadata.merge(part.metadata);
    written.warnings.insert(written.warnings.end(), part.warnings.begin(), part.warnings.end());
  }
  write_activation(sizes_, written.metadata);
  written.metadata[schemes::kGgufArchitecture] = "clip";
  written.metadata["general.type"] = "mmproj";
  written.metadata["clip.has_vision_encoder"] = true;
  written.metadata["clip.projector_type"] = tower_.projector_type;
  return written;
}

}  // namespace loadstone::models::vision
