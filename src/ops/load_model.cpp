// Loads whole models: by role as `ModelWeights`, or as a `Decoder`.

#include "bind/planner.h"
#include "core/messages.h"
#include "core/stop.h"
#include "loadstone/model_gguf.h"
#include "models/binder.h"
#include "models/blocks/decoder.h"
#include "models/config.h"
#include "models/decoder_rows.h"
#include "models/guesses.h"
#include "models/layouts.h"
#include "models/model.h"
#include "ops/gguf/from_gguf.h"

namespace loadstone::models {
namespace {

Checkpoint opened_with_warnings(const Input& input, const LoadOptions& options) {
  Checkpoint checkpoint = open(input, {.stop = options.stop, .on_warning = options.on_warning});
  if (options.on_warning) std::ranges::for_each(checkpoint.warnings(), options.on_warning);
  return checkpoint;
}

/// The model with the names and values that the tables describe.
Model standard_model(const Checkpoint& checkpoint) {
  return is_gguf_model(checkpoint) ? Model(ops::standard_from_gguf(checkpoint))
                                   : in_standard_layout(Model(checkpoint));
}

void warn_of_extras(const Model& model, const std::vector<Extras>& all,
                    const LoadOptions& options) {
  if (!options.on_warning) return;
  for (const Extras& extras : all) {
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

Decoder decoder_beside_extras(const Model& model, const Scope& root, const Config& config) {
  for (const Extras& extras : model.extras()) root.ignore(extras.globs);
  return {root, config};
}

}  // namespace

ModelWeights load_model(const Input& input, const LoadOptions& options) {
  const StopScope scope(options.stop);
  const Model model = standard_model(opened_with_warnings(input, options));
  ModelBinder binder(model);
  warn_of_extras(model, binder.extras(), options);
  return Scope(binder.settle_stored_head(without_zero_biases(model, options), options), options)
      .bind(binder);
}

std::uint64_t plan_model(const Input& input, const LoadOptions& options) {
  const StopScope scope(options.stop);
  const Model model =
      standard_model(open(input, {.stop = options.stop, .on_warning = options.on_warning}));
  return binding::Planner::plan_untouched(without_zero_biases(model, {}, false), options,
                                          ModelBinder(model));
}

Decoder load_decoder(const Input& input, const LoadOptions& options,
                     const std::optional<Config>& config) {
  const StopScope scope(options.stop);
  const Model model = standard_model(opened_with_warnings(input, options));
  Config chosen = config_for_decoder(model, config);
  warn_of_extras(model, model.extras(), options);
  const auto make = [&](const Scope& root) { return decoder_beside_extras(model, root, chosen); };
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
      standard_model(open(input, {.stop = options.stop, .on_warning = options.on_warning}));
  const Config chosen = config_for_decoder(model, config);
  const Checkpoint wanted = config ? model.checkpoint() : without_zero_biases(model, {}, false);
  return binding::Planner::plan_untouched(wanted, options, [&](const Scope& root) {
    return decoder_beside_extras(model, root, chosen);
  });
}

}  // namespace loadstone::models
