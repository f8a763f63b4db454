#include <unordered_set>

#include "core/messages.h"
#include "engine/lora/fitting.h"
#include "engine/steps/steps.h"
#include "formats/config_edits.h"
#include "formats/quantization.h"
#include "formats/sets/side_files.h"

namespace loadstone {
namespace {

using engine::Catalog;

/// The matched weights in F32 where they are quantised, without their scales.
Checkpoint with_matches_decoded(const Checkpoint& model, const engine::Matches& matches) {
  std::unordered_set<std::string> quantized;
  for (const auto& [name, change] : matches.changes) {
    if (formats::is_quantized(model.info(change.source))) quantized.insert(change.source);
  }
  if (quantized.empty()) return model;
  return model.cast(DType::F32,
                    [&](const TensorInfo& info) { return quantized.contains(info.name); });
}

engine::Entries merged_entries(const Catalog& model, const engine::Fit& fit,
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
    if (name != tensor.source) entries.add({}, nullptr);
    const std::size_t index = name == tensor.source ? source : entries.infos.size() - 1;
    entries.infos[index] = {name, step->dtype(), step->shape(),
                            byte_count(step->dtype(), step->shape())};
    entries.steps[index] = std::move(step);
  }
  return entries;
}

/// A multimodal model has the tie in both places, and the vocabulary in its text part.
std::string true_config(const Catalog& model, SideFile config, bool unties,
                        std::optional<std::int64_t> vocabulary_size) {
  const formats::Settings settings = *model.origin().config();
  const bool has_text_part = settings["text_config"].is_object();
  const auto set = [&](const char* key, const std::string& value, bool at_the_top) {
    const std::string patch = fmt::format(R"({{"{}": {}}})", key, value);
    if (at_the_top) config.content = formats::patched_config(config, patch);
    if (!has_text_part) return;
    config.content =
        formats::patched_config(config, fmt::format(R"({{"text_config": {}}})", patch));
  };
  if (unties) set("tie_word_embeddings", "false", true);
  if (vocabulary_size) {
    set("vocab_size", std::to_string(*vocabulary_size),
        !has_text_part || settings["vocab_size"].exists());
  }
  return config.content;
}

}  // namespace

Checkpoint Checkpoint::merge_lora(const Adapter& adapter, std::optional<DType> dtype) const {
  if (dtype &&
      (dtype_info(*dtype).kind != DTypeKind::Float || dtype_info(*dtype).block_elements > 1)) {
    fail(ErrorCode::InvalidArgument,
         "an adapter is merged into a plain floating-point dtype, and {} is none; quantize the "
         "merged view instead",
         to_string(*dtype));
  }
  const engine::AdapterContents& contents = engine::AdapterContents::of(adapter);
  const engine::Matches matches = match_adapter(*catalog_, contents);
  const Checkpoint decoded = with_matches_decoded(*this, matches);
  const Catalog& model = Catalog::of(decoded);
  const engine::Fit fit = fit_adapter(model, contents, matches);
  engine::Entries entries = merged_entries(model, fit, dtype);
  for (const Warning& warning : contents.warnings) model.origin().warn(warning);

  if (fit.new_vocabulary_size) {
    model.origin().warn(
        {WarningCode::Nonstandard,
         fmt::format("{}: it resizes the vocabulary to {}, so the merged model needs "
                     "the tokenizer that it was trained with",
                     contents.place, grouped(*fit.new_vocabulary_size))});
  }
  const bool changes_config = matches.unties || fit.new_vocabulary_size;
  const auto config = changes_config ? side_file(formats::kConfigFile) : std::nullopt;
  if (!config) return model.view(std::move(entries));
  formats::Description description = model.origin().description;
  description.made_files.insert_or_assign(
      std::string(formats::kConfigFile),
      true_config(model, *config, matches.unties, fit.new_vocabulary_size));
  return model.view(std::move(description), std::move(entries));
}

}  // namespace loadstone
