#include <re2/re2.h>

#include <algorithm>
#include <cmath>

#include "core/messages.h"
#include "core/stop.h"
#include "core/strings.h"
#include "ops/lora/layouts.h"
#include "ops/lora/module_list.h"
#include "ops/lora/module_patterns.h"
#include "schemes/scaled_weight.h"

namespace loadstone::lora {
namespace {

using formats::Settings;

void refuse_unapplied_options(const Settings& config) {
  if (to_lower(config["peft_type"].text().value_or("lora")) != "lora") {
    config["peft_type"].refuse("and only LORA is applied", ErrorCode::Unsupported);
  }
  refuse_all_but(config,
                 {// Applied, or checked against the tensors.
                  "peft_type", "r", "lora_alpha", "use_rslora", "rank_pattern", "alpha_pattern",
                  "use_dora", "fan_in_fan_out", "lora_bias", "bias", "modules_to_save",
                  "ensure_weight_tying", "target_modules", "exclude_modules", "layers_to_transform",
                  "layers_pattern", "init_lora_weights",
                  // Of no effect on trained weights.
                  "auto_mapping", "base_model_name_or_path", "revision", "peft_version",
                  "task_type", "inference_mode", "lora_dropout", "runtime_config", "merge_weights",
                  // Details of an option that is checked itself.
                  "megatron_core", "qalora_group_size", "eva_config", "loftq_config",
                  "corda_config", "astra_config", "lora_ga_config"});
  if (!config["init_lora_weights"].is_text()) return;
  const std::string initializer = to_lower(*config["init_lora_weights"].text());
  for (const char* harmless : {"gaussian", "eva", "orthogonal", "mica", "nora"}) {
    if (initializer == harmless) return;
  }
  config["init_lora_weights"].refuse(
      "which rewrites the base weights before training; have PEFT save it as a plain LoRA, or set "
      "this to true if the model is that rewritten base",
      ErrorCode::Unsupported);
}

/// A setting that `rank_pattern` or `alpha_pattern` overrides for some modules.
class PerModule {
 public:
  PerModule(const Settings& config, const char* key, const char* patterns_key,
            formats::Budget& budget, const Limits& limits)
      : usual_(config[key]),
        overrides_(config[patterns_key]),
        keys_(overrides_.keys_as_written()),
        patterns_(keys_, fmt::format("{}: {}", config.file(), patterns_key), budget, limits) {}

  Settings of(const std::string& module) {
    const std::optional<std::size_t> first = patterns_.find(module);
    return first ? overrides_[keys_[*first]] : usual_;
  }

 private:
  Settings usual_;
  Settings overrides_;
  std::vector<std::string> keys_;
  ModulePatterns patterns_;
};

/// The config's lists of modules.
struct ListedModules {
  explicit ListedModules(const Settings& config)
      : targets(config["target_modules"]),
        excluded(config["exclude_modules"]),
        saved(config["modules_to_save"]) {}

  ModuleList targets;
  ModuleList excluded;
  ModuleList saved;
};

bool is_in_other_layer(const Settings& config, const ModuleList& targets,
                       const std::string& module) {
  static const RE2 number(R"((?:^|\.)(\d+)\.)");
  const Settings layers = config["layers_to_transform"];
  if (layers.is_empty()) return false;
  const auto wanted = layers.is_list() ? layers.items() : std::vector{layers};
  bool is_in_a_layer = false;
  double index = 0;
  for (re2::StringPiece rest(module); RE2::FindAndConsume(&rest, number, &index);) {
    if (std::ranges::count(wanted, std::optional(index), &Settings::number) != 0) return false;
    is_in_a_layer = true;
  }
  // A module that is listed by its whole name is adapted in any layer.
  return is_in_a_layer && !targets.has_entry(module);
}

/// PEFT passes over the tensors of a module that its config leaves out. Only lists are checked,
/// since a pattern may need Python's look-arounds.
void require_targeted(const Settings& config, const ListedModules& listed,
                      const std::string& module) {
  const auto refuse = [&](const char* key) {
    config[key].refuse(
        fmt::format("which leaves out {}, though the adapter has its tensors", in_quotes(module)),
        ErrorCode::TensorUnused);
  };
  if (listed.excluded.covers(module)) refuse("exclude_modules");
  // To tie the head, PEFT takes it off the list.
  if (!config["target_modules"].is_list() || config["ensure_weight_tying"].flag() == true) return;
  if (!listed.targets.covers(module)) refuse("target_modules");
  if (is_in_other_layer(config, listed.targets, module)) refuse("layers_to_transform");
}

std::string without_wrappers(std::string name) {
  static const RE2 torch_wrapper(R"(\b_(?:orig_mod|(?:fsdp|checkpoint)_wrapped_module)\.)");
  static const RE2 peft_wrapper(R"(^(?:base_model\.model\.)+)");
  RE2::GlobalReplace(&name, torch_wrapper, "");
  RE2::Replace(&name, peft_wrapper, "");
  return name;
}

/// False if the tensor is no part of an update. A state dict has the adapter's name in its keys.
bool collect_part(const std::string& name, const Catalog& tensors, std::size_t index,
                  AdapterContents& contents) {
  static const RE2 linear(R"((.+)\.lora_([AB])(?:\.[^.]+)?\.weight)");
  static const RE2 embedding(R"((.+)\.lora_embedding_([AB])(?:\.[^.]+)?)");
  static const RE2 bias(R"((.+)\.lora_B(?:\.[^.]+)?\.bias)");
  static const RE2 magnitudes(R"((.+)\.lora_magnitude_vector(?:\.[^.]+)?(?:\.weight)?)");
  std::string module;
  std::string factor;
  if (const bool is_embedding = RE2::FullMatch(name, embedding, &module, &factor);
      is_embedding || RE2::FullMatch(name, linear, &module, &factor)) {
    Update& update = contents.updates[module];
    take_part(factor == "A" ? update.a : update.b, tensors, index);
    if (is_embedding) update.layer = Update::Layer::Embedding;
  } else if (RE2::FullMatch(name, bias, &module)) {
    take_part(contents.updates[module].bias, tensors, index);
  } else if (RE2::FullMatch(name, magnitudes, &module)) {
    take_part(contents.updates[module].magnitudes, tensors, index);
  } else {
    return false;
  }
  return true;
}

/// With its embeddings saved, PEFT stores a module to save three times: the original, the trained
/// copy, and that copy again under the plain name.
enum class Copy : std::uint8_t { Original, Plain, Trained };

void collect_replacement(std::string name, const ModuleList& saved, const Catalog& tensors,
                         std::size_t index,
                         std::map<std::string, std::map<Copy, StepPtr>>& copies) {
  static const RE2 lora_part(R"((?:^|\.)lora_)");
  static const RE2 original(R"(\.(?:base_layer|original_module)\.)");
  static const RE2 trained(R"(\.modules_to_save\.(?:default\.)?)");
  if (RE2::PartialMatch(name, lora_part)) {
    fail(ErrorCode::TensorUnused, "{}: it is no part of a LoRA or a DoRA as PEFT names them",
         tensors.describe(index));
  }
  Copy copy = Copy::Original;
  if (RE2::Replace(&name, trained, ".")) {
    copy = Copy::Trained;
  } else if (!RE2::Replace(&name, original, ".") && saved.covers(schemes::module_of(name))) {
    copy = Copy::Plain;
  }
  if (!copies[name].emplace(copy, tensors.step(index)).second) {
    fail(ErrorCode::DuplicateName, "{}: another tensor stands for {} too", tensors.describe(index),
         in_quotes(name));
  }
}

}  // namespace

void read_peft(const Settings& config, const Catalog& tensors, AdapterContents& contents) {
  refuse_unapplied_options(config);
  const auto is_on = [&](const char* key) { return config[key].flag().value_or(false); };
  contents.keeps_ties = is_on("ensure_weight_tying");

  const ListedModules listed(config);
  std::map<std::string, std::map<Copy, StepPtr>> copies;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const std::string name = without_wrappers(tensors.info(i).name);
    if (!collect_part(name, tensors, i, contents)) {
      collect_replacement(name, listed.saved, tensors, i, copies);
    }
  }
  for (const auto& [name, each] : copies) {
    const auto& [copy, values] = *each.rbegin();
    contents.replacements[name] = {values, copy != Copy::Original};
  }

  const Limits& limits = tensors.origin().description.limits;
  formats::Budget budget(config.file(), config.file_size(), "its patterns", limits.metadata_bytes);
  PerModule ranks(config, "r", "rank_pattern", budget, limits);
  PerModule alphas(config, "lora_alpha", "alpha_pattern", budget, limits);
  for (auto& [module, update] : contents.updates) {
    check_stop();
    const std::int64_t rank = ranks.of(module).integer(1, kLargestLoraRank).value_or(8);
    const auto divisor = static_cast<double>(rank);
    update.scale = alphas.of(module).number().value_or(8) /
                   (is_on("use_rslora") ? std::sqrt(divisor) : divisor);
    check_update(contents, module, update, rank, is_on("use_dora"));
    require_targeted(config, listed, module);
    if (update.layer == Update::Layer::Embedding) continue;
    if (is_on("fan_in_fan_out")) update.layer = Update::Layer::FanInFanOut;
    if (is_on("lora_bias") != (update.bias != nullptr)) {
      config["lora_bias"].refuse(
          fmt::format("but {} has {} lora_B.bias", in_quotes(module), update.bias ? "a" : "no"));
    }
  }
}

}  // namespace loadstone::lora
