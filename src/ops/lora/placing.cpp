#include "ops/lora/placing.h"

#include <algorithm>

#include "core/messages.h"
#include "engine/steps/steps.h"
#include "loadstone/text.h"
#include "models/mlx_lm/names.h"
#include "models/pieces.h"
#include "models/renames.h"
#include "ops/lora/factors.h"
#include "schemes/scaled_weight.h"

namespace loadstone::lora {
namespace {

/// Makes names that `Model::find` takes for those of any model.
const models::ModuleNames& bare_names() {
  static const models::ModuleNames names = models::ModuleNames::usual("");
  return names;
}

/// Whether PEFT gives factors of these shapes to a parameter of this one, in either orientation.
bool has_factors_for(const ParameterUpdate& parameter, std::int64_t rank, const Shape& shape) {
  if (shape.size() != 2 && shape.size() != 3) return false;
  const Shape& a = parameter.a->shape();
  const Shape& b = parameter.b->shape();
  const std::int64_t experts = shape.size() == 3 ? shape[0] : 1;
  return a[0] == b[1] && a[0] % rank == 0 && a[0] / rank == experts &&
         (shape.size() == 2 || std::minmax(a[1], b[0]) == std::minmax(shape[1], shape[2]));
}

}  // namespace

Placer::Placer(const models::Model& model, const std::optional<models::Ties>& ties,
               const AdapterContents& adapter)
    : model_(model),
      ties_(ties),
      adapter_(adapter),
      family_(!model.is_gguf() && model.config() ? model.family() : nullptr) {
  if (adapter.has_diffusion_names || !model.checkpoint().components().empty())
    diffusion_names_.emplace(model.catalog());
}

std::optional<std::string> Placer::find_as_named(const std::string& name) const {
  if (std::optional<std::string> stored = model_.find(name)) return stored;
  if (ties_) {
    for (const std::string& tied : {ties_->embedding, ties_->head}) {
      if (!tied.empty() && model_.bare(tied) == model_.bare(name)) return tied;
    }
  }
  // Some schemes rename the weight. If one cannot be decoded, that is an error that names it.
  for (const std::string& other : schemes::stored_names(name)) {
    std::optional<std::string> stored = model_.find(other);
    if (stored && !model_.checkpoint().info(*stored).quantization.empty()) return stored;
  }
  return std::nullopt;
}

std::optional<std::string> Placer::find(const std::string& name) const {
  if (diffusion_names_ && !model_.checkpoint().contains(name)) {
    if (std::optional<std::string> stored = diffusion_names_->find(name)) return stored;
  }
  if (std::optional<std::string> stored = find_as_named(name)) return stored;
  if (family_ != nullptr) {
    std::string bare = models::with_newer_suffix(*family_, model_.bare(name));
    if (has_mlx_lm_layers(*family_, bare))
      bare.replace(0, family_->mlx_lm.layers.size() + 1, hub_layers(*family_));
    return find_as_named(bare);
  }
  for (const models::OtherName& other : models::other_names_of(name)) {
    if (auto stored = other.parts == 1 ? find_as_named(other.name) : std::nullopt) return stored;
  }
  return std::nullopt;
}

std::vector<PlacedUpdate> Placer::place(const std::string& module, const Update& update) const {
  if (update.b->shape().size() == 3) return place_stack(module, update);
  const std::string weight = module + ".weight";
  if (const std::optional<std::string> tensor = find(weight)) return {{*tensor, update}};
  // What follows cuts or pads the factors, which neither DoRA nor a bias would survive.
  if (update.magnitudes || update.bias || update.a->shape().size() != 2) return {};
  std::vector<PlacedUpdate> placed;
  if (const auto slot = family_ ? model_.slot_of(weight) : std::nullopt;
      slot && slot->expert >= 0) {
    place_expert({{slot->row->role}, false, slot->layer, slot->expert}, update, placed);
    return placed;
  }
  for (const models::OtherName& other : models::other_names_of(weight)) {
    const std::optional<std::string> tensor = find_as_named(other.name);
    if (!tensor) continue;
    std::vector<Update> parts(other.parts);
    parts[other.part] = update;
    return {{*tensor, fused_outputs(std::move(parts), false)}};
  }
  return {};
}

std::vector<PlacedUpdate> Placer::place_stack(const std::string& module,
                                              const Update& stack) const {
  const std::string weight = module + ".weight";
  const std::optional<std::string> tensor = find(weight);
  const std::optional<models::Slot> first =
      family_ ? models::mlx_lm_stack_slot(*family_, model_.bare(weight)) : std::nullopt;
  if (!tensor && !first) return {};
  const Shape stored = tensor && model_.checkpoint().contains(*tensor)
                           ? model_.checkpoint().info(*tensor).shape
                           : Shape();
  const std::int64_t experts = !tensor              ? model_.hyperparameters().expert_count()
                               : stored.size() == 3 ? stored.front()
                                                    : 0;
  if (stack.a->shape().front() != experts) {
    fail(ErrorCode::ShapeMismatch,
         "{}: its update for {} is of {} experts, and {} has {}; was it trained on another model?",
         adapter_.place, in_quotes(weight), stack.a->shape().front(), model_.catalog().place(),
         experts);
  }
  std::vector<PlacedUpdate> placed;
  for (int expert = 0; expert < experts; ++expert) {
    const Update own = expert_of(stack, expert);
    if (tensor) {
      placed.push_back({*tensor, own, expert});
    } else if (!place_expert({{first->row->role}, false, first->layer, expert}, own, placed)) {
      return {};
    }
  }
  return placed;
}

bool Placer::place_expert(const ExpertMatrix& matrix, const Update& update,
                          std::vector<PlacedUpdate>& placed) const {
  const std::int64_t roles = std::ssize(matrix.roles);
  for (const models::StackRow& stack : family_->stacks) {
    const bool is_whole =
        stack.roles == matrix.roles && (roles == 1 || stack.alternates == matrix.alternates);
    const auto role = std::ranges::find(stack.roles, matrix.roles.front());
    if (!is_whole && (roles > 1 || role == stack.roles.end())) continue;
    const auto tensor = find_as_named(bare_names().in_body(stack.name, matrix.layer));
    if (!tensor) continue;
    std::vector<Update> parts(is_whole ? 1 : stack.roles.size());
    parts[role - stack.roles.begin()] = update;
    placed.push_back({*tensor, fused_outputs(std::move(parts), stack.alternates), matrix.expert});
    if (stack.is_transposed) placed.back().update.layer = Update::Layer::Transposed;
    return true;
  }
  for (std::int64_t i = 0; i < roles; ++i) {
    const models::TensorRow& row = *family_->tensor(matrix.roles[i]);
    const Update own = part_of_outputs(update, i, roles, matrix.alternates && roles > 1);
    const std::string in_mlx_lm =
        bare_names().in_body(mlx_lm_stack_module(*family_, row), matrix.layer);
    if (auto tensor = find_as_named(bare_names().weight({&row, matrix.layer, matrix.expert}))) {
      placed.push_back({*tensor, own});
    } else if (auto stack = find_as_named(in_mlx_lm + ".weight")) {
      placed.push_back({*stack, own, matrix.expert});
    } else {
      return false;
    }
  }
  return true;
}

std::optional<Placer::Parameter> Placer::choose_parameter(const ParameterUpdate& parameter) const {
  std::vector<std::string> present;
  std::vector<Parameter> fitting;
  for (const ParameterUpdate::Choice& choice : parameter.choices) {
    Parameter each{&choice, {}, {}};
    if (family_ != nullptr) each.stack = stack_named(*family_, model_.bare(choice.tensor));
    if (each.stack && !each.stack->holds_biases) {
      const models::StackRow& row = *each.stack->row;
      const models::Hyperparameters& sizes = model_.hyperparameters();
      const Shape matrix = sizes.shape_of({family_->tensor(row.roles.front()), each.stack->layer});
      each.shape = {sizes.expert_count(), std::ssize(row.roles) * matrix[0], matrix[1]};
      if (row.is_transposed) std::swap(each.shape[1], each.shape[2]);
    } else if (const auto tensor = find(choice.tensor);
               tensor && model_.checkpoint().contains(*tensor)) {
      each.shape = model_.checkpoint().info(*tensor).shape;
    } else {
      continue;
    }
    present.push_back(fmt::format("{} of {}", in_quotes(choice.tensor), to_string(each.shape)));
    if (has_factors_for(parameter, choice.rank, each.shape)) fitting.push_back(std::move(each));
  }
  if (present.empty()) return std::nullopt;
  if (fitting.size() == 1) return fitting.front();
  fail(
      ErrorCode::ShapeMismatch,
      "{}: module {} has an A of {} and a B of {}, which fit {} of its target_parameters in {}: {}",
      adapter_.place, in_quotes(parameter.module), to_string(parameter.a->shape()),
      to_string(parameter.b->shape()), fitting.empty() ? "none" : "more than one",
      model_.catalog().place(), fmt::join(present, ", "));
}

bool Placer::is_product_transposed(const ParameterUpdate& parameter,
                                   const Parameter& chosen) const {
  // A square stack lies as the other stacks of its module do.
  const auto by_shape = [](const ParameterUpdate& update, const Shape& shape) {
    const bool tells = shape.size() == 3 && shape[1] != shape[2];
    return tells ? std::optional(update.b->shape()[0] != shape[1]) : std::nullopt;
  };
  if (const std::optional<bool> own = by_shape(parameter, chosen.shape)) return *own;
  for (const ParameterUpdate& other : adapter_.parameter_updates) {
    const auto sibling = other.module == parameter.module ? choose_parameter(other) : std::nullopt;
    if (const auto told = sibling ? by_shape(other, sibling->shape) : std::nullopt) return *told;
  }
  if (adapter_.transposes_stacks) return true;
  if (chosen.stack) return chosen.stack->row->is_transposed_for_peft;
  model_.catalog().origin().warn(
      {WarningCode::Nonstandard,
       fmt::format("{}: its experts are square and of no known family, so their rows are taken to "
                   "be their outputs, as in most models",
                   adapter_.place)});
  return false;
}

std::vector<PlacedUpdate> Placer::place(const ParameterUpdate& parameter) const {
  const std::optional<Parameter> chosen = choose_parameter(parameter);
  if (!chosen) return {};
  const auto& [name, rank, scale] = *chosen->choice;
  if (chosen->shape.size() == 2) return {{*find(name), {parameter.a, parameter.b, scale}}};

  const bool is_transposed = is_product_transposed(parameter, *chosen);
  const std::int64_t experts = chosen->shape.front();
  const StepPtr all_b = engine::resident_step(parameter.b);  // Each expert's is spread over it all.
  std::vector<PlacedUpdate> placed;
  for (int expert = 0; expert < experts; ++expert) {
    Update own{models::piece_of(parameter.a, 0, {expert * rank, rank}),
               models::piece_of(all_b, 1, {expert, rank, rank > 1 ? experts : 1}), scale};
    if (!chosen->stack) {
      if (is_transposed) own.layer = Update::Layer::Transposed;
      placed.push_back({*find(name), own, expert});
      continue;
    }
    const models::StackRow& row = *chosen->stack->row;
    if (is_transposed != row.is_transposed) own = transposed_update(own);
    if (!place_expert({row.roles, row.alternates, chosen->stack->layer, expert}, own, placed))
      return {};
  }
  return placed;
}

std::string Placer::hint_for(const std::string& name) const {
  if (model_.is_gguf() && adapter_.gguf_architecture.empty())
    return "; it has llama.cpp's names, so merge into its from_gguf view";
  std::vector<std::string_view> names;
  for (const TensorInfo& info : model_.checkpoint().infos()) names.emplace_back(info.name);
  return did_you_mean(name, names) + (diffusion_names_ ? diffusion_names_->hint_for(name) : "");
}

}  // namespace loadstone::lora
