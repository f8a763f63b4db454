// Loads whole models: by role as `ModelWeights`, or as a `Decoder`.

#include "bind/planner.h"
#include "core/messages.h"
#include "core/stop.h"
#include "loadstone/model_gguf.h"
#include "models/binder.h"
#include "models/common_blocks.h"
#include "models/config.h"
#include "models/decoder_rows.h"
#include "models/guesses.h"
#include "models/model.h"

namespace loadstone::models {
namespace {

Checkpoint opened_with_warnings(const Input& input, const LoadOptions& options) {
  Checkpoint checkpoint = open(input, {.stop = options.stop, .on_warning = options.on_warning});
  if (options.on_warning) std::ranges::for_each(checkpoint.warnings(), options.on_warning);
  return checkpoint;
}

/// The model with the names and values that today's transformers gives it.
Model in_hub_convention(const Checkpoint& checkpoint) {
  Model model(is_gguf_model(checkpoint) ? from_gguf(checkpoint) : checkpoint);
  if (model.family() == nullptr || model.family()->older_suffixes.empty()) return model;
  return Model(model.checkpoint().rename([&](std::string name) {
    for (const auto& [older, newer] : model.family()->older_suffixes) {
      if (name.ends_with(older)) name.replace(name.size() - older.size(), older.size(), newer);
    }
    return name;
  }));
}

void warn_of_extras(const Model& model, const LoadOptions& options) {
  if (!options.on_warning) return;
  for (const Extras& extras : model.extras()) {
    const std::size_t count = model.checkpoint().filter(extras.globs).size();
    if (count == 0) continue;
    options.on_warning({WarningCode::Ignored,
                        fmt::format("{}: loading the model, and not the {} tensors of {}",
                                    model.checkpoint().name(), grouped(count), extras.what)});
  }
}

Config config_for_decoder(const Model& model, const std::optional<Config>& given) {
  if (given) return *given;
  Config config = decoder_config(model.hyperparameters());
  require_enough_tensors(model);
  if (!model.family()->has_experts()) return config;
  fail(ErrorCode::Unsupported, "{}: {} has experts, which a Decoder cannot hold; use load_model",
       model.checkpoint().name(), config.architecture);
}

}  // namespace

ModelWeights load_model(const Input& input, const LoadOptions& options) {
  const StopScope scope(options.stop);
  const Model model = in_hub_convention(opened_with_warnings(input, options));
  ModelBinder binder(model);
  warn_of_extras(model, options);
  return Scope(binder.settle_stored_head(without_zero_biases(model, options), options), options)
      .bind(binder);
}

std::uint64_t plan_model(const Input& input, const LoadOptions& options) {
  const StopScope scope(options.stop);
  const Model model =
      in_hub_convention(open(input, {.stop = options.stop, .on_warning = options.on_warning}));
  return binding::Planner::plan_untouched(without_zero_biases(model, {}, false), options,
                                          ModelBinder(model));
}

Decoder load_decoder(const Input& input, const LoadOptions& options,
                     const std::optional<Config>& config) {
  const StopScope scope(options.stop);
  const Model model = in_hub_convention(opened_with_warnings(input, options));
  Config chosen = config_for_decoder(model, config);
  warn_of_extras(model, options);
  const auto make = [&](const Scope& root) { return Decoder(root, chosen); };
  const TensorRows& rows = decoder_rows(chosen.sandwich_norms);
  const ModuleNames names =
      ModuleNames::found_in(model.checkpoint().names(), rows, kUsualBodyPrefix);
  // A caller's own config may ask for biases that the stored one does not.
  const Checkpoint wanted = config ? model.checkpoint() : without_zero_biases(model, options);
  const Checkpoint checkpoint =
      without_copied_head(wanted, rows, names, make, options, chosen.tie_word_embeddings);
  return Scope(checkpoint, options).bind(make);
}

std::uint64_t plan_decoder(const Input& input, const LoadOptions& options,
                           const std::optional<Config>& config) {
  const StopScope scope(options.stop);
  const Model model =
      in_hub_convention(open(input, {.stop = options.stop, .on_warning = options.on_warning}));
  const Config chosen = config_for_decoder(model, config);
  const Checkpoint wanted = config ? model.checkpoint() : without_zero_biases(model, {}, false);
  return binding::Planner::plan_untouched(wanted, options,
                                          [&](const Scope& root) { return Decoder(root, chosen); });
}

}  // namespace loadstone::models
