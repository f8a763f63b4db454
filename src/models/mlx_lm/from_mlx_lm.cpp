// Recognises a folder that mlx-lm saved, and gives it the standard layout.

#include <algorithm>

#include "core/messages.h"
#include "engine/main_dtype.h"
#include "engine/steps/steps.h"
#include "loadstone/text.h"
#include "models/mlx_lm/layout.h"
#include "models/mlx_lm/names.h"
#include "models/pieces.h"
#include "schemes/mlx.h"
#include "schemes/scaled_weight.h"

namespace loadstone::models {
namespace {

using engine::Catalog;
using engine::StepPtr;

/// The layer whose split matrix a tensor of this bare name belongs to.
std::optional<int> mlx_lm_split_layer(const Family& family, std::string_view bare) {
  const std::optional<int> first = layer_named(family.mlx_lm.split.first, schemes::module_of(bare));
  return first ? first : layer_named(family.mlx_lm.split.second, schemes::module_of(bare));
}

/// Only the convolutions tell whether the norms have been shifted, and mlx-lm goes by them too.
bool has_mlx_lm_convolutions(const Model& stored) {
  const Family& family = *stored.family();
  if (std::ranges::none_of(family.tensors, is_convolution)) return false;
  std::string swapped;
  std::string unswapped;
  std::string either;
  for (const TensorInfo& info : stored.checkpoint().infos()) {
    const std::optional<Slot> slot =
        info.shape.size() == 3 ? stored.slot_of(info.name) : std::nullopt;
    if (!slot || !is_convolution(*slot->row)) continue;
    (info.shape[2] != 1 ? unswapped : info.shape[1] != 1 ? swapped : either) = info.name;
  }
  if (!swapped.empty() && !unswapped.empty()) {
    fail(ErrorCode::ShapeMismatch, "{}: {} has its axes as mlx-lm has them, and {} as the Hub has",
         stored.catalog().place(), in_quotes(swapped), in_quotes(unswapped));
  }
  if (!either.empty() && family.mlx_lm.shifts_norms && stored.config() &&
      (*stored.config())["quantization"].is_set()) {
    fail(ErrorCode::Unsupported,
         "{}: {} has a kernel of 1, so nothing tells whether mlx-lm has added 1 to the norms",
         stored.catalog().place(), in_quotes(either));
  }
  return !swapped.empty();
}

/// mlx-lm gives GPT-2 its own prefix, and a row for each output.
bool has_mlx_lm_conv1d(const Model& stored) {
  const Family& family = *stored.family();
  const auto row = std::ranges::find_if(family.tensors, &TensorRow::is_conv1d);
  if (row == family.tensors.end() || stored.names().body() != family.mlx_lm.body_prefix ||
      !stored.config()) {
    return false;
  }
  const Slot slot{&*row, 0};
  const std::optional<std::size_t> index = stored.catalog().find(stored.names().weight(slot));
  return index && stored.catalog().info(*index).shape.size() == 2 &&
         stored.catalog().info(*index).shape[0] == stored.hyperparameters().shape_of(slot)[0];
}

class MlxLmReader {
 public:
  explicit MlxLmReader(const Model& stored)
      : stored_(stored),
        catalog_(stored.catalog()),
        family_(*stored.family()),
        has_swapped_convolutions_(has_mlx_lm_convolutions(stored)),
        names_(has_vision_tower() ? stored.names() : ModuleNames::usual(family_.body_prefix)) {}

  Checkpoint read() && {
    for (std::size_t i = 0; i < catalog_.size(); ++i) {
      std::string bare = stored_.bare(catalog_.info(i).name);
      if (has_mlx_lm_layers(family_, bare))
        bare.replace(0, family_.mlx_lm.layers.size() + 1, hub_layers(family_));
      if (const std::optional<Slot> first = mlx_lm_stack_slot(family_, bare)) {
        if (!catalog_.is_part(i)) read_stack(i, *first);
      } else if (const std::optional<int> layer = mlx_lm_split_layer(family_, bare)) {
        if (!catalog_.is_part(i)) read_split(i, *layer);
      } else {
        read_one(i, bare);
      }
    }
    entries_.scales_changed = std::ranges::any_of(catalog_.entries().steps, schemes::is_mlx_weight);
    return catalog_.view(std::move(entries_));
  }

 private:
  /// Without one it is a text-only model, and gets the names of one.
  bool has_vision_tower() const {
    return std::ranges::any_of(catalog_.entries().infos, [&](const TensorInfo& info) {
      return stored_.traits_of(info.name).is_vision;
    });
  }

  void require_shape(std::size_t index, const Shape& wanted) const {
    catalog_.require_known(index);
    const std::optional<Scaling> scaling = schemes::scaling_of(catalog_, index);
    const Shape& shape = scaling ? scaling->shape : catalog_.step(index)->shape();
    if (shape == wanted) return;
    fail(ErrorCode::ShapeMismatch, "{}: its shape is {}, and the config makes it {}",
         catalog_.describe(index), to_string(shape), to_string(wanted));
  }

  /// `require_shape` has checked the tensor.
  StepPtr decoded(std::size_t index) const {
    const StepPtr& step = catalog_.step(index);
    const schemes::ScaledWeight* weight = schemes::ScaledWeight::of(step);
    if (weight == nullptr) return step;
    return engine::cast_step(
        schemes::decoded_values(step, weight->layout()),
        engine::main_float_dtype(catalog_.entries().infos).value_or(DType::F32));
  }

  void read_one(std::size_t index, const std::string& bare) {
    TensorInfo info = catalog_.info(index);
    const StepPtr& step = catalog_.step(index);
    const std::optional<Slot> slot = slot_of_tensor(family_.tensors, bare, false);
    if (!slot) return entries_.add(std::move(info), step);
    info.name = names_.module(*slot);
    if (!slot->row->is_parameter) info.name += bare.substr(schemes::module_of(bare).size());
    if (has_swapped_convolutions_ && is_convolution(*slot->row) && info.shape.size() == 3) {
      catalog_.require_known(index);
      entries_.add(info.name, transposed(step));
    } else if (has_swapped_convolutions_ && is_shifted_in_mlx_lm(family_, *slot->row)) {
      const Hyperparameters& sizes = stored_.hyperparameters();
      require_shape(index, sizes.shape_of(*slot));
      const StepPtr values = untransformed(step, info.shape, Transforms{kAddOne}, sizes);
      entries_.add(info.name, engine::cast_step(values, info.dtype));
    } else {
      entries_.add(std::move(info), step);
    }
  }

  void read_stack(std::size_t index, Slot slot) {
    const Hyperparameters& sizes = stored_.hyperparameters();
    const std::string& name = catalog_.info(index).name;
    const bool is_bias = name.ends_with(".bias");
    if (!is_bias && !name.ends_with(".weight"))  // The binder names it as unused.
      return entries_.add(catalog_.info(index), catalog_.step(index));
    Shape wanted = sizes.shape_of(slot);
    if (is_bias) wanted.resize(1);
    wanted.insert(wanted.begin(), sizes.expert_count());
    require_shape(index, wanted);
    const bool keeps_scales = schemes::is_mlx_weight(catalog_.step(index));
    const StepPtr stack = keeps_scales ? catalog_.step(index) : decoded(index);
    for (slot.expert = 0; slot.expert < sizes.expert_count(); ++slot.expert) {
      const std::string own = is_bias ? names_.bias(slot) : names_.weight(slot);
      if (keeps_scales) {
        schemes::add_mlx_weight(entries_, own, schemes::unstacked_mlx_weight(stack, slot.expert));
      } else {
        entries_.add(own, unstacked(stack, slot.expert));
      }
    }
  }

  /// The two halves have their scales along different axes, so they are decoded.
  void read_split(std::size_t index, int layer) {
    const auto index_of = [&](std::string_view module) {
      return catalog_.index_of(stored_.names().in_body(module, layer) + ".weight");
    };
    const std::size_t first = index_of(family_.mlx_lm.split.first);
    const std::size_t second = index_of(family_.mlx_lm.split.second);
    if (index == second) return;
    if (index != first) return entries_.add(catalog_.info(index), catalog_.step(index));

    const Hyperparameters& sizes = stored_.hyperparameters();
    const Slot slot{family_.tensor(family_.mlx_lm.split.role), layer};
    const Split& split = *slot.row->split;
    const Shape shape = sizes.shape_of(slot);
    const auto half = [&](std::size_t at, std::int64_t rows, const Transforms& transforms) {
      require_shape(at, transformed_shape({rows, shape.back()}, transforms, sizes));
      return untransformed(decoded(at), {rows, shape.back()}, transforms, sizes);
    };
    const std::int64_t rows = sizes.evaluate(split.first_rows);
    const StepPtr both =
        joined({half(first, rows, split.first), half(second, shape[0] - rows, split.second)}, 0);
    entries_.add(names_.weight(slot), untransformed(both, shape, slot.row->transforms, sizes));
  }

  const Model& stored_;
  const Catalog& catalog_;
  const Family& family_;
  bool has_swapped_convolutions_;
  ModuleNames names_;
  engine::Entries entries_;
};

}  // namespace

bool is_in_mlx_lm_layout(const Model& stored) {
  if (stored.family() == nullptr || stored.is_gguf()) return false;
  const Family& family = *stored.family();
  if (has_mlx_lm_convolutions(stored) || has_mlx_lm_conv1d(stored)) return true;
  if (!family.has_experts() && family.mlx_lm.layers.empty()) return false;
  return std::ranges::any_of(stored.checkpoint().infos(), [&](const TensorInfo& info) {
    if (info.shape.size() != 3 && family.mlx_lm.layers.empty()) return false;
    const std::string bare = stored.bare(info.name);
    return has_mlx_lm_layers(family, bare) || mlx_lm_stack_slot(family, bare) ||
           mlx_lm_split_layer(family, bare);
  });
}

Checkpoint standard_from_mlx_lm(const Model& stored) { return MlxLmReader(stored).read(); }

}  // namespace loadstone::models
