#include "ops/lora/merge_view.h"

#include <unordered_set>

#include "core/messages.h"
#include "engine/steps/steps.h"
#include "formats/sets/side_files.h"
#include "models/config_edits.h"
#include "ops/lora/classifier_head.h"
#include "ops/lora/fitting.h"
#include "ops/tokenizer/with_tokenizer.h"
#include "schemes/scheme.h"

namespace loadstone {
namespace {

using engine::Catalog;

/// The matched weights in F32 where they are quantised, without their scales.
Checkpoint with_matches_decoded(const Checkpoint& model, const lora::Matches& matches) {
  std::unordered_set<std::string> quantized;
  for (const auto& [name, change] : matches.changes) {
    if (schemes::is_quantized(model.info(change.source))) quantized.insert(change.source);
  }
  if (quantized.empty()) return model;
  return model.cast(DType::F32,
                    [&](const TensorInfo& info) { return quantized.contains(info.name); });
}

engine::Entries merged_entries(const Catalog& model, const lora::FittedAdapter& fit,
                               std::optional<DType> dtype) {
  engine::Entries entries = model.entries();
  entries.was_cast |= dtype.has_value();
  for (const auto& [name, tensor] : fit.tensors) {
    const std::size_t source = model.index_of(tensor.source);
    const DType own = model.info(source).dtype;
    engine::StepPtr step;
    try {
      const bool is_float = dtype_info(own).kind == DTypeKind::Float;
      step = engine::cast_step(tensor.merged(), is_float ? dtype.value_or(own) : own);
    } catch (const Error& error) {
      fail_at(model.describe(source), error);
    }
    if (name == tensor.source) {
      entries.infos[source] = engine::info_of(name, *step);
      entries.steps[source] = std::move(step);
    } else {
      entries.add(name, step);
    }
  }
  return entries;
}

}  // namespace

Checkpoint Checkpoint::merge_lora(const Adapter& adapter, std::optional<DType> dtype) const {
  return lora::merge_adapters(*this, {&adapter, 1}, dtype);
}

Checkpoint lora::merge_adapters(Checkpoint base, std::span<const Adapter> adapters,
                                std::optional<DType> dtype) {
  if (dtype &&
      (dtype_info(*dtype).kind != DTypeKind::Float || dtype_info(*dtype).block_elements > 1)) {
    fail(ErrorCode::InvalidArgument,
         "an adapter is merged into a plain floating-point dtype, and {} is none; quantize the "
         "merged view instead",
         to_string(*dtype));
  }
  for (const Adapter& adapter : adapters)
    base = with_classifier_of(base, AdapterContents::of(adapter));
  Matches matches = match_adapters(models::Model(base), adapters);
  const Checkpoint decoded = with_matches_decoded(base, matches);
  const Catalog& model = Catalog::of(decoded);
  // Decoding may have renamed weights.
  if (&model != &Catalog::of(base)) matches = match_adapters(models::Model(decoded), adapters);
  const FittedAdapter fit = fit_adapters(model, matches);
  engine::Entries entries = merged_entries(model, fit, dtype);
  formats::Description description = model.origin().description;
  for (const Adapter& adapter : adapters) {
    const AdapterContents& contents = AdapterContents::of(adapter);
    for (const Warning& warning : contents.warnings) model.origin().warn(warning);
    description.file_versions.insert(contents.file_versions.begin(), contents.file_versions.end());
  }

  const bool changes_config = matches.unties || fit.new_vocabulary_size;
  std::optional<SideFile> config =
      changes_config ? base.side_file(formats::kConfigFile) : std::nullopt;
  if (config) {
    if (matches.unties) config->content = models::config_untied(*config);
    if (fit.new_vocabulary_size) {
      config->content = models::config_with_vocabulary_size(*config, *fit.new_vocabulary_size);
    }
    description.made_files[std::string(formats::kConfigFile)] = std::move(config->content);
  }
  Checkpoint merged = model.view(std::move(description), std::move(entries));
  for (const Adapter& adapter : adapters) {
    const AdapterContents& contents = AdapterContents::of(adapter);
    // Only an adapter with whole tensors or trained tokens can have resized the vocabulary.
    const bool may_resize = !contents.replacements.empty() || !contents.trained_rows.empty();
    merged = ops::with_tokenizer_of_adapter(merged, contents.folder, contents.place,
                                            may_resize ? fit.new_vocabulary_size : std::nullopt);
  }
  return merged;
}

}  // namespace loadstone
