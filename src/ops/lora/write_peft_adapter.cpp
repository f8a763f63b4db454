#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "core/messages.h"
#include "engine/steps/steps.h"
#include "ops/lora/factors.h"
#include "ops/lora/layouts.h"
#include "ops/lora/standard_updates.h"

namespace loadstone::lora {
namespace {

class PeftAdapterWriter {
 public:
  explicit PeftAdapterWriter(const StandardUpdates& updates)
      : updates_(updates), base_(updates.base()) {}

  Checkpoint write() && {
    const std::string name = base_.checkpoint().name();
    constexpr std::string_view kHub = "hf://";
    config_["base_model_name_or_path"] = name.substr(name.starts_with(kHub) ? kHub.size() : 0);
    config_["use_dora"] = updates_.is_dora();
    if (base_.family() != nullptr && base_.config() && base_.family()->is_causal &&
        !base_.hyperparameters().is_classifier())
      config_["task_type"] = "CAUSAL_LM";
    for (const ModuleUpdate& each : updates_.modules()) write_module(each);
    if (updates_.tied_head()) write_module(*updates_.tied_head());
    std::set<int> layers;
    for (const auto& [place, experts] : updates_.experts()) layers.insert(place.first);
    for (const int layer : layers) write_experts(layer);

    formats::Description description;
    description.set_name = "adapter_model.safetensors";
    description.made_files.emplace(
        kAdapterConfig,
        config_.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + '\n');
    return updates_.checkpoint(std::move(entries_), std::move(description));
  }

 private:
  /// The name in transformers' memory. `pattern` is in the manner of `TensorRow::hub`.
  std::string in_memory(std::string_view pattern, int layer, bool is_head = false) const {
    const models::Hyperparameters& sizes = base_.hyperparameters();
    const models::Family& family = sizes.family();
    std::string prefix = family.is_causal ? std::string(family.body_prefix) : base_.names().body();
    // mlx-lm wraps the config of some text models, whose class stays what it was.
    const bool is_text_class = sizes.whole_config()["architectures"].json().find(
                                   family.usual_class) != std::string::npos &&
                               family.usual_class.ends_with("ForCausalLM");
    if (sizes.is_multimodal() && !is_text_class) prefix = family.multimodal_prefix;
    // The head stands beside the module that holds the body.
    if (is_head) prefix = prefix.ends_with(".model") ? prefix.substr(0, prefix.rfind('.')) : "";
    return models::ModuleNames::usual(prefix).in_body(pattern, layer);
  }

  /// The name of a module that no table has. Files may have another than transformers' memory.
  std::string without_table(const ModuleUpdate& each) const {
    if (!each.in_peft.empty()) return each.in_peft;
    const bool is_tied = updates_.tied_head().has_value();
    if ((updates_.is_from_peft() && !is_tied) || (base_.family() != nullptr && base_.config()))
      updates_.refuse(fmt::format("the update of {}, whose name in memory is not known",
                                  in_quotes(each.module)));
    return each.module;
  }

  void write_module(const ModuleUpdate& each) {
    const Update& update = each.update;
    const models::TensorRow* row = each.slot ? each.slot->row : nullptr;
    const std::string module = row == nullptr
                                   ? without_table(each)
                                   : in_memory(row->in_memory.empty() ? row->hub : row->in_memory,
                                               each.slot->layer, row->is_head);
    // In transformers 5, most routers are no linear layers.
    const bool is_parameter = row != nullptr && row->role == "router";
    if (update.magnitudes && (is_parameter || update.lengths != Update::Lengths::OfOutputs))
      updates_.refuse(fmt::format("DoRA's magnitudes of {}", in_quotes(each.module)));
    add_target(is_parameter ? "target_parameters" : "target_modules",
               module + (is_parameter ? ".weight" : ""), update.rank(), update.scale);
    if (update.layer == Update::Layer::FanInFanOut || (row != nullptr && row->is_conv1d))
      config_["fan_in_fan_out"] = true;
    const bool is_embedding = update.layer == Update::Layer::Embedding;
    add(module + (is_embedding ? ".lora_embedding_A" : ".lora_A.weight"), update.a);
    add(module + (is_embedding ? ".lora_embedding_B" : ".lora_B.weight"), update.b);
    if (update.magnitudes) add(module + ".lora_magnitude_vector", update.magnitudes);
  }

  /// Nothing if no expert of the stack is adapted.
  std::optional<Update> update_of_stack(const models::StackRow& stack, int layer) const {
    std::vector<Update> experts(base_.hyperparameters().expert_count());
    const auto has_factors = [](const Update& update) { return update.a != nullptr; };
    for (std::size_t expert = 0; expert < experts.size(); ++expert) {
      std::vector<Update> parts;
      for (const std::string_view role : stack.roles) {
        const auto found = updates_.experts().find({layer, role});
        parts.push_back(found == updates_.experts().end() ? Update() : found->second[expert]);
      }
      if (std::ranges::none_of(parts, has_factors)) continue;
      experts[expert] = fused_outputs(std::move(parts), stack.alternates);
      if (stack.is_transposed != stack.is_transposed_for_peft)
        experts[expert] = transposed_update(experts[expert]);
    }
    if (std::ranges::none_of(experts, has_factors)) return std::nullopt;
    return stack_of_experts(std::move(experts));
  }

  /// PEFT wraps the module of the experts once for each stack, with the last stack outermost.
  void write_experts(int layer) {
    if (updates_.is_dora()) updates_.refuse("DoRA's magnitudes of experts");
    const std::vector<models::StackRow>& stacks = base_.family()->stacks;
    std::string wrappers;
    for (auto stack = stacks.rbegin(); stack != stacks.rend();
         ++stack) {  // NOLINT(modernize-loop-convert)
      const std::optional<Update> update =
          stack->is_in_memory ? update_of_stack(*stack, layer) : std::nullopt;
      if (!update) continue;
      const std::string name = in_memory(stack->name, layer);
      const std::string module = name.substr(0, name.rfind('.')) + wrappers;
      const Shape a = update->a->shape();
      const StepPtr experts_innermost = transpose_step(transpose_step(update->b, 0, 1), 1, 2);
      add_target("target_parameters", name, a[1], update->scale);
      add(module + ".lora_A.weight", reshape_step(update->a, {a[0] * a[1], a[2]}));
      add(module + ".lora_B.weight",
          reshape_step(experts_innermost, {update->b->shape()[1], a[0] * a[1]}));
      wrappers += ".base_layer";
    }
  }

  void add_target(const char* list, const std::string& name, std::int64_t rank, double scale) {
    const double alpha = scale * static_cast<double>(rank);
    config_[list].push_back(name);
    if (config_.emplace("r", rank).first.value() != rank) config_["rank_pattern"][name] = rank;
    if (config_.emplace("lora_alpha", alpha).first.value() != alpha)
      config_["alpha_pattern"][name] = alpha;
  }

  void add(const std::string& name, const StepPtr& step) {
    entries_.add("base_model.model." + name, step);
  }

  const StandardUpdates& updates_;
  const models::Model& base_;
  /// The version is the first that has the stacks of experts as they are written here.
  nlohmann::json config_{{"peft_type", "LORA"},
                         {"peft_version", "0.19.0"},
                         {"target_modules", nlohmann::json::array()}};
  engine::Entries entries_;
};

}  // namespace

Checkpoint as_peft_adapter(const Checkpoint& base, const Adapter& adapter) {
  const StandardUpdates updates(base, adapter, "PEFT");
  return PeftAdapterWriter(updates).write();
}

}  // namespace loadstone::lora
