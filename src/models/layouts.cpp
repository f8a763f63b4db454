#include "models/layouts.h"

#include <algorithm>
#include <set>

#include "core/messages.h"
#include "engine/main_dtype.h"
#include "loadstone/text.h"
#include "models/blocks/decoder.h"
#include "models/guesses.h"
#include "models/mlx_lm/layout.h"
#include "models/pieces.h"
#include "schemes/mxfp4.h"
#include "schemes/scheme.h"

namespace loadstone::models {
namespace {

using engine::Catalog;
using engine::StepPtr;

std::optional<FoundStack> stored_stack(const Model& model, const std::string& name) {
  return stack_named(*model.family(), model.bare(name));
}

/// Adds each expert's tensors. `values` has a row for each output if `is_transposed` is false.
void add_experts(const Model& model, const FoundStack& stack, const StepPtr& values,
                 bool is_transposed, std::string_view place, engine::Entries& entries) {
  const Hyperparameters& sizes = model.hyperparameters();
  const std::int64_t roles = std::ssize(stack.row->roles);
  const Shape matrix =
      sizes.shape_of({model.family()->tensor(stack.row->roles.front()), stack.layer});
  Shape wanted{sizes.expert_count(), roles * matrix.front()};
  if (!stack.holds_biases)
    wanted.insert(is_transposed ? wanted.begin() + 1 : wanted.end(), matrix.back());
  if (values->shape() != wanted) {
    fail(ErrorCode::ShapeMismatch, "{}: its shape is {}, and the config makes it {}", place,
         to_string(values->shape()), to_string(wanted));
  }
  for (int expert = 0; expert < sizes.expert_count(); ++expert) {
    const StepPtr own = unstacked(values, expert);
    for (std::int64_t i = 0; i < roles; ++i) {
      const Slot slot{model.family()->tensor(stack.row->roles[i]), stack.layer, expert};
      const Range outputs = stack.row->alternates ? Range{i, matrix.front(), roles}
                                                  : Range{i * matrix.front(), matrix.front()};
      entries.add(stack.holds_biases ? model.names().bias(slot) : model.names().weight(slot),
                  piece_of(is_transposed ? transposed(own) : own, 0, outputs));
    }
  }
}

/// The beginning of the names in the first draft layer.
std::string draft_prefix(const Model& model) {
  return model.names().layer_prefix(model.family()->tensors, model.hyperparameters().layer_count());
}

std::string standard_name(const Model& model, std::string name) {
  const Family& family = *model.family();
  name = with_newer_suffix(family, without_trainer_wrappers(std::move(name)));
  for (const auto& [stored, in_layer] : family.draft_names) {
    if (!name.starts_with(stored)) continue;
    return without_trainer_wrappers(draft_prefix(model))
        .append(in_layer)
        .append(name, stored.size());
  }
  return with_hub_module(family.tensors, std::move(name));
}

bool has_conv1d(const Family& family) {
  return std::ranges::any_of(family.tensors, &TensorRow::is_conv1d);
}

bool is_stored_as_linear(const TensorInfo& info) {
  const schemes::Scheme* scheme = schemes::find_scheme(info.quantization);
  return scheme != nullptr && scheme->transposes_conv1d;
}

/// Decodes and transposes those `Conv1D` weights that `which` picks.
Checkpoint transposing_conv1d(const Model& model, DType decoded_dtype, const Selector& which) {
  if (model.family() == nullptr || !has_conv1d(*model.family())) return model.checkpoint();
  const auto is_picked = [&](const TensorInfo& info) {
    const std::string name = schemes::decoded_name(info);
    const std::optional<Slot> slot = model.slot_of(name);
    return slot && slot->row->is_conv1d && info.shape.size() == 2 && name.ends_with(".weight") &&
           which(info);
  };
  std::set<std::string> names;
  for (const TensorInfo& info : model.checkpoint().infos()) {
    if (is_picked(info)) names.insert(schemes::decoded_name(info));
  }
  if (names.empty()) return model.checkpoint();
  return model.checkpoint()
      .dequantize({.dtype = decoded_dtype, .keep = !Selector(is_picked)})
      .transpose([&](const TensorInfo& info) { return names.contains(info.name); }, 0, 1);
}

StepPtr expert_step(const Model& standard, const Slot& slot, bool is_bias) {
  const Catalog& catalog = standard.catalog();
  const std::size_t index =
      catalog.index_of(is_bias ? standard.names().bias(slot) : standard.names().weight(slot));
  catalog.require_known(index);
  if (const TensorInfo& info = catalog.info(index); !info.quantization.empty()) {
    fail(ErrorCode::Unsupported, "{}: it is quantised ({}), and is stacked only if it is decoded",
         catalog.describe(index), info.quantization);
  }
  Shape wanted = standard.hyperparameters().shape_of(slot);
  if (is_bias) wanted.resize(1);
  if (catalog.step(index)->shape() != wanted) {
    fail(ErrorCode::ShapeMismatch, "{}: its shape is {}, and the config makes it {}",
         catalog.describe(index), to_string(catalog.step(index)->shape()), to_string(wanted));
  }
  return catalog.step(index);
}

Checkpoint with_hub_stacks(const Model& standard) {
  const Catalog& catalog = standard.catalog();
  engine::Entries entries;
  for (std::size_t i = 0; i < catalog.size(); ++i) {
    const std::string& name = catalog.info(i).name;
    const std::optional<Slot> slot = standard.slot_of(name);
    if (!slot || slot->expert < 0) entries.add(catalog.info(i), catalog.step(i));
    if (!slot || slot->expert != 0) continue;
    for (const StackRow& stack : standard.family()->stacks) {
      if (!stack.is_on_hub || stack.roles.front() != slot->row->role) continue;
      const bool of_biases = name == standard.names().bias(*slot);
      entries.add(standard.names().in_body(of_biases ? stack.bias : stack.name, slot->layer),
                  stack_of(standard, stack, slot->layer, of_biases));
    }
  }
  return catalog.view(std::move(entries));
}

}  // namespace

std::optional<FoundStack> stack_named(const Family& family, std::string_view bare) {
  for (const StackRow& row : family.stacks) {
    if (const auto layer = layer_named(row.name, bare)) return FoundStack{&row, *layer, false};
    if (const auto layer = layer_named(row.bias, bare)) return FoundStack{&row, *layer, true};
  }
  return std::nullopt;
}

std::string with_newer_suffix(const Family& family, std::string name) {
  for (const auto& [older, newer] : family.older_suffixes) {
    if (name.ends_with(older)) name.replace(name.size() - older.size(), older.size(), newer);
  }
  return name;
}

Checkpoint with_conv1d_transposed(const Model& model) {
  return transposing_conv1d(model, DType::F32, !Selector(is_stored_as_linear));
}

Checkpoint with_conv1d_restored(const Model& model, DType dtype, const Selector& keep) {
  return transposing_conv1d(model, dtype, [&](const TensorInfo& info) {
    return is_stored_as_linear(info) && !keep(info);
  });
}

Checkpoint with_experts_apart(const Model& model) {
  if (model.family() == nullptr || model.family()->stacks.empty()) return model.checkpoint();
  const auto is_stack = [&](const TensorInfo& info) {
    return stored_stack(model, schemes::decoded_name(info)).has_value();
  };
  if (std::ranges::none_of(model.checkpoint().infos(), is_stack)) return model.checkpoint();
  const Checkpoint decoded = model.checkpoint().dequantize(
      {.dtype = engine::main_float_dtype(model.checkpoint().infos()).value_or(DType::F32),
       .keep = [&](const TensorInfo& info) {
         return info.quantization.empty() || info.quantization == schemes::kMxfp4 ||
                !is_stack(info);
       }});
  const Catalog& catalog = Catalog::of(decoded);
  engine::Entries entries;
  for (std::size_t i = 0; i < catalog.size(); ++i) {
    const TensorInfo& info = catalog.info(i);
    const std::optional<FoundStack> stack = stored_stack(model, schemes::decoded_name(info));
    if (!stack) {
      if (info.quantization != schemes::kMxfp4 || !catalog.is_part(i))
        entries.add(info, catalog.step(i));
    } else if (info.quantization == schemes::kMxfp4) {
      add_experts(model, *stack, schemes::mxfp4_in_ggml_blocks(catalog, i), false,
                  catalog.describe(i), entries);
    } else {
      catalog.require_known(i);
      add_experts(model, *stack, catalog.step(i), stack->row->is_transposed && !stack->holds_biases,
                  catalog.describe(i), entries);
    }
  }
  return catalog.view(std::move(entries));
}

Model in_standard_layout(const Model& stored) {
  if (stored.family() == nullptr) return stored;
  const auto is_standard = [&](const TensorInfo& info) {
    return standard_name(stored, info.name) == info.name;
  };
  Model model = std::ranges::all_of(stored.checkpoint().infos(), is_standard)
                    ? stored
                    : Model(stored.checkpoint().rename(
                          [&](const std::string& name) { return standard_name(stored, name); }));
  if (is_in_mlx_lm_layout(model)) return Model(standard_from_mlx_lm(model));
  if (has_conv1d(*model.family())) return Model(with_conv1d_transposed(model));
  const Checkpoint apart = with_experts_apart(model);
  return &Catalog::of(apart) == &model.catalog() ? std::move(model) : Model(apart);
}

Checkpoint in_hub_layout(const Model& standard) {
  const Family& family = *standard.family();
  if (has_conv1d(family)) return with_conv1d_transposed(standard);
  if (std::ranges::any_of(family.stacks, &StackRow::is_on_hub)) return with_hub_stacks(standard);
  if (family.draft_names.empty()) return standard.checkpoint();
  const std::string prefix = draft_prefix(standard);
  return standard.checkpoint().rename([&](std::string name) {
    for (const auto& [stored, in_layer] : family.draft_names) {
      const std::string start = prefix + std::string(in_layer);
      if (name.starts_with(start)) return name.replace(0, start.size(), stored);
    }
    return name;
  });
}

int draft_layers_in(const Model& standard) {
  const TensorRow* input = standard.family()->tensor(kDraftInputRole);
  int count = 0;
  while (input != nullptr && standard.checkpoint().contains(standard.names().weight(
                                 {input, standard.hyperparameters().layer_count() + count}))) {
    ++count;
  }
  return count;
}

StepPtr stack_of(const Model& standard, const StackRow& stack, int layer, bool of_biases) {
  std::vector<StepPtr> experts(standard.hyperparameters().expert_count());
  for (int expert = 0; expert < std::ssize(experts); ++expert) {
    std::vector<StepPtr> roles;
    for (const std::string_view role : stack.roles) {
      const Slot slot{standard.family()->tensor(role), layer, expert};
      roles.push_back(expert_step(standard, slot, of_biases));
    }
    const StepPtr own = stack.alternates && roles.size() == 2
                            ? with_rows_alternating(roles[0], roles[1])
                            : joined(roles, 0);
    experts[expert] = stack.is_transposed && !of_biases ? transposed(own) : own;
  }
  return stacked(std::move(experts));
}

}  // namespace loadstone::models
