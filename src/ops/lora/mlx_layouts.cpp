// mlx-lm and go-mlx name their tensors alike, and each stores the other's transposes.

#include "core/messages.h"
#include "engine/steps/steps.h"
#include "models/guesses.h"
#include "ops/lora/layouts.h"
#include "schemes/scaled_weight.h"

namespace loadstone::lora {
namespace {

void collect_updates(const Catalog& tensors, AdapterContents& contents) {
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const std::string& name = tensors.info(i).name;
    Update& update = contents.updates[std::string(schemes::module_of(name))];
    if (name.ends_with(".lora_a")) {
      take_part(update.a, tensors, i);
    } else if (name.ends_with(".lora_b")) {
      take_part(update.b, tensors, i);
    } else if (name.ends_with(".m")) {
      take_part(update.magnitudes, tensors, i);
    } else {
      fail(ErrorCode::TensorUnused,
           "{}: the config is {}'s, whose tensors are named MODULE.lora_a and MODULE.lora_b",
           tensors.describe(i), contents.layout);
    }
  }
}

/// Experts are stored as PEFT would store each of them.
StepPtr turned(const StepPtr& factor) {
  return factor && factor->shape().size() == 2 ? transpose_step(factor, 0, 1) : factor;
}

}  // namespace

// The rest of its config is the arguments of the training run.
void read_mlx_lm(const formats::Settings& config, const Catalog& tensors,
                 AdapterContents& contents) {
  contents.keeps_ties = true;
  // Older versions have the flag in place of the type.
  const std::string type = config["fine_tune_type"].text().value_or(
      config["use_dora"].flag().value_or(false) ? "dora" : "lora");
  if (type == "full") {
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      contents.replacements[tensors.info(i).name] = {tensors.step(i)};
    }
    return;
  }
  if (type != "lora" && type != "dora") {
    config["fine_tune_type"].refuse("not lora, dora or full", ErrorCode::Unsupported);
  }
  const formats::Settings parameters = config["lora_parameters"];
  const std::optional<double> scale = parameters["scale"].number();
  if (!scale) parameters["scale"].refuse("and mlx-lm's adapters have no other");
  const std::int64_t rank = parameters["rank"].integer(1, kLargestLoraRank).value_or(8);
  refuse_all_but(parameters, {"rank", "scale", "alpha", "dropout", "keys"});
  if (const auto alpha = parameters["alpha"].number();
      alpha && *alpha != *scale * static_cast<double>(rank)) {
    contents.warnings.push_back(
        {WarningCode::Ignored,
         fmt::format("{}: as in mlx-lm, the scale is {}, and lora_parameters.alpha has no effect",
                     config.file(), *scale)});
  }
  collect_updates(tensors, contents);
  for (auto& [module, update] : contents.updates) {
    update.a = turned(update.a);
    update.b = turned(update.b);
    update.scale = *scale;
    update.lengths = Update::Lengths::OfStoredRows;
    if (models::is_embedding_module(module)) update.layer = Update::Layer::Embedding;
    check_update(contents, module, update, rank, type == "dora");
  }
}

void read_go_mlx(const formats::Settings& config, const Catalog& tensors,
                 AdapterContents& contents) {
  collect_updates(tensors, contents);
  refuse_all_but(config, {"rank", "alpha", "num_layers", "lora_layers"});
  // In Go, a zero is a value that was left out.
  std::int64_t rank = config["rank"].integer(0, kLargestLoraRank).value_or(0);
  if (rank == 0) rank = 8;
  const double alpha = config["alpha"].number().value_or(0);
  for (auto& [module, update] : contents.updates) {
    update.scale = alpha == 0 ? 2 : alpha / static_cast<double>(rank);
    check_update(contents, module, update, rank, false);
  }
}

}  // namespace loadstone::lora
