#include <re2/re2.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "core/messages.h"
#include "core/stop.h"
#include "core/strings.h"
#include "loadstone/text.h"
#include "ops/lora/layouts.h"
#include "ops/lora/module_list.h"
#include "ops/lora/module_patterns.h"
#include "schemes/scaled_weight.h"

namespace loadstone::lora {
namespace {

using formats::Settings;

void refuse_unapplied_options(const Settings& config) {
  const std::string type = to_lower(config["peft_type"].text().value_or("lora"));
  if (type != "lora" && type != "trainable_tokens") {
    config["peft_type"].refuse("and only LORA and TRAINABLE_TOKENS are applied",
                               ErrorCode::Unsupported);
  }
  refuse_all_but(
      config,
      {// Applied, or checked against the tensors.
       "peft_type", "r", "lora_alpha", "use_rslora", "rank_pattern", "alpha_pattern", "use_dora",
       "fan_in_fan_out", "lora_bias", "bias", "modules_to_save", "ensure_weight_tying",
       "target_modules", "exclude_modules", "layers_to_transform", "layers_pattern",
       "init_lora_weights", "target_parameters", "trainable_token_indices", "token_indices",
       // Of no effect on trained weights.
       "auto_mapping", "base_model_name_or_path", "revision", "peft_version", "task_type",
       "inference_mode", "lora_dropout", "runtime_config", "merge_weights", "init_weights",
       // Details of an option that is checked itself.
       "megatron_core", "qalora_group_size", "eva_config", "loftq_config", "corda_config",
       "astra_config", "lora_ga_config"});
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

/// False if the tensor holds no trained tokens.
bool collect_tokens(const std::string& name, const Settings& config, const Catalog& tensors,
                    std::size_t index, AdapterContents& contents) {
  static const RE2 tokens(R"((.+?)(?:\.token_adapter)?\.trainable_tokens_delta(?:\.[^.]+)?)");
  std::string module;
  if (!RE2::FullMatch(name, tokens, &module)) return false;
  TrainedRows& rows = contents.trained_rows[module + ".weight"];
  take_part(rows.values, tensors, index);
  Settings listed =
      config[config["token_indices"].is_set() ? "token_indices" : "trainable_token_indices"];
  if (listed.is_object()) {
    const std::vector<std::string> keys = listed.keys_as_written();
    const auto key = std::ranges::find_if(
        keys, [&](const std::string& ending) { return module.ends_with(ending); });
    // A tied head that the config leaves out shares the embedding's tensor.
    listed = listed[key != keys.end() ? *key : keys.size() == 1 ? keys.front() : module];
  }
  for (const Settings& item : listed.items())
    rows.indices.push_back(item.integer(0, INT32_MAX).value_or(0));
  const Shape& shape = rows.values->shape();
  if (shape.size() != 2 || shape.front() != std::ssize(rows.indices)) {
    listed.refuse(
        fmt::format("but the trained rows of {} are {}", in_quotes(module), to_string(shape)),
        ErrorCode::ShapeMismatch);
  }
  return true;
}

/// With its embeddings saved, PEFT stores a module to save three times: the original, the trained
/// copy, and that copy again under the plain name. A module that is not listed to be saved is
/// frozen under that name.
enum class Copy : std::uint8_t { Original, Unlisted, Plain, Trained };

void collect_replacement(std::string name, const ModuleList& saved, const Catalog& tensors,
                         std::size_t index,
                         std::map<std::string, std::map<Copy, StepPtr>>& copies) {
  static const RE2 lora_part(R"((?:^|\.)lora_)");
  static const RE2 original(R"(\.(?:(?:token_adapter\.)?base_layer|original_module)\.)");
  static const RE2 trained(R"(\.modules_to_save\.(?:default\.)?)");
  if (RE2::PartialMatch(name, lora_part)) {
    fail(ErrorCode::TensorUnused, "{}: it is no part of a LoRA or a DoRA as PEFT names them",
         tensors.describe(index));
  }
  Copy copy = Copy::Original;
  if (RE2::Replace(&name, trained, ".")) {
    copy = Copy::Trained;
  } else if (!RE2::Replace(&name, original, ".")) {
    copy = saved.covers(schemes::module_of(name)) ? Copy::Plain : Copy::Unlisted;
  }
  if (!copies[name].emplace(copy, tensors.step(index)).second) {
    fail(ErrorCode::DuplicateName, "{}: another tensor stands for {} too", tensors.describe(index),
         in_quotes(name));
  }
}

/// The rank and the scale that the config gives a module or a parameter.
class RanksAndScales {
 public:
  RanksAndScales(const Settings& config, const Limits& limits)
      : budget_(config.file(), config.file_size(), "its patterns", limits.metadata_bytes),
        ranks_(config, "r", "rank_pattern", budget_, limits),
        alphas_(config, "lora_alpha", "alpha_pattern", budget_, limits),
        is_stabilized_(config["use_rslora"].flag().value_or(false)) {}

  ParameterUpdate::Choice of(const std::string& name) {
    const std::int64_t rank = ranks_.of(name).integer(1, kLargestLoraRank).value_or(8);
    return {name, rank, peft_scale(alphas_.of(name).number().value_or(8), rank, is_stabilized_)};
  }

 private:
  formats::Budget budget_;
  PerModule ranks_;
  PerModule alphas_;
  bool is_stabilized_;
};

/// The `target_parameters` that the tensors of this module may belong to. An entry without a dot
/// could be of any module, but it names a stack, whose A has more rows than the rank.
std::set<std::string> parameters_of(const std::string& module, const Settings& config,
                                    bool is_stack) {
  std::set<std::string> names;
  for (const Settings& item : config["target_parameters"].items()) {
    const std::string entry = item.text().value_or("");
    const std::size_t dot = entry.rfind('.');
    const std::string name = module + '.' + entry.substr(dot + 1);
    if (dot == std::string::npos
            ? is_stack
            : ('.' + name).ends_with('.' + entry) || entry.ends_with('.' + name))
      names.insert(name);
  }
  return names;
}

/// Moves the updates of `target_parameters` out of those of modules. PEFT wraps a module once for
/// each of its parameters, so the inner wrappers have `base_layer` in their names.
void separate_parameters(const Settings& config, RanksAndScales& settings,
                         AdapterContents& contents) {
  static const RE2 inner_wrappers(R"((\.base_layer)+$)");
  if (config["target_parameters"].is_empty()) return;
  for (auto entry = contents.updates.begin(); entry != contents.updates.end();) {
    std::string module = entry->first;
    Update& update = entry->second;
    RE2::Replace(&module, inner_wrappers, "");
    require_factors(contents, module, update);
    const bool has_matrices = update.a->shape().size() == 2 && update.b->shape().size() == 2;
    const bool is_stack = has_matrices && update.rank() != settings.of(module).rank;
    ParameterUpdate parameter{module, update.a, update.b, {}};
    for (const std::string& name : parameters_of(module, config, is_stack))
      parameter.choices.push_back(settings.of(name));
    if (!has_matrices || parameter.choices.empty()) {
      ++entry;
      continue;
    }
    contents.parameter_updates.push_back(std::move(parameter));
    entry = contents.updates.erase(entry);
  }
}

/// A state dict has each adapter's name in its keys, and may hold some that are not active.
void require_one_adapter(const Catalog& tensors) {
  static const RE2 named(R"(\.lora_(?:[AB]\.([^.]+)\.weight|embedding_[AB]\.([^.]+))$)");
  std::set<std::string> names;
  for (const TensorInfo& info : tensors.entries().infos) {
    if (std::string one, other; RE2::PartialMatch(info.name, named, &one, &other))
      names.insert(one + other);
  }
  if (names.size() <= 1) return;
  fail(ErrorCode::DuplicateName, "{}: it holds the adapters {}; save one adapter at a time",
       tensors.place(), listed(std::vector(names.begin(), names.end())));
}

void check_promised_tensors(const Settings& config, AdapterContents& contents) {
  if (!config["trainable_token_indices"].is_empty() && contents.trained_rows.empty()) {
    config["trainable_token_indices"].refuse("but the adapter has no trained rows",
                                             ErrorCode::TensorNotFound);
  }
  // The list may name modules that the model lacks, so only an adapter with none is suspect.
  if (config["modules_to_save"].is_empty() || !contents.replacements.empty()) return;
  contents.warnings.push_back(
      {WarningCode::Nonstandard,
       fmt::format("{}: it has none of the modules_to_save of its config, {}, so the base's stay",
                   contents.place, config["modules_to_save"].json())});
}

/// Versions before 0.18 do not say which they are.
bool is_older_than_0_19(const Settings& config) {
  static const RE2 older(R"(0\.(\d|1[0-8])(\..*)?)");
  return RE2::FullMatch(config["peft_version"].text().value_or("0.0"), older);
}

}  // namespace

std::string without_peft_wrappers(std::string name) {
  static const RE2 torch_wrapper(R"(\b_(?:orig_mod|(?:fsdp|checkpoint)_wrapped_module)\.)");
  static const RE2 peft_wrapper(R"(^(?:(?:module\.)*base_model\.model\.)+)");
  RE2::GlobalReplace(&name, torch_wrapper, "");
  RE2::Replace(&name, peft_wrapper, "");
  return name;
}

double peft_scale(double alpha, std::int64_t rank, bool is_stabilized) {
  const auto divisor = static_cast<double>(rank);
  return alpha / (is_stabilized ? std::sqrt(divisor) : divisor);
}

void read_peft(const Settings& config, const Catalog& tensors, AdapterContents& contents) {
  refuse_unapplied_options(config);
  const auto is_on = [&](const char* key) { return config[key].flag().value_or(false); };
  contents.keeps_ties = is_on("ensure_weight_tying");

  contents.classifies_texts = config["task_type"].json() == R"("SEQ_CLS")";
  require_one_adapter(tensors);

  const ListedModules listed(config);
  std::map<std::string, std::map<Copy, StepPtr>> copies;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const std::string name = without_peft_wrappers(tensors.info(i).name);
    if (!collect_part(name, tensors, i, contents) &&
        !collect_tokens(name, config, tensors, i, contents)) {
      collect_replacement(name, listed.saved, tensors, i, copies);
    }
  }
  for (const auto& [name, each] : copies) {
    const auto& [copy, values] = *each.rbegin();
    contents.replacements[name] = {values, copy >= Copy::Plain};
  }

  check_promised_tensors(config, contents);

  RanksAndScales settings(config, tensors.origin().description.limits);
  separate_parameters(config, settings, contents);
  contents.transposes_stacks = !contents.parameter_updates.empty() && is_older_than_0_19(config);
  for (auto& [module, update] : contents.updates) {
    check_stop();
    const auto [name, rank, scale] = settings.of(module);
    update.scale = scale;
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
