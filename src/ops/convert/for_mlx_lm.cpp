#include "ops/convert/for_mlx_lm.h"

#include <algorithm>
#include <set>

#include "models/mlx_lm/layout.h"
#include "ops/quantize.h"
#include "schemes/scaled_weight.h"

namespace loadstone::ops {
namespace {

constexpr std::string_view kMlxEightBits = "mlx-8";
constexpr std::int64_t kMlxEightBitGroup = 64;

/// Whether `keep` names a tensor of the source that the slot's weight is made from. One expert
/// that is kept keeps its whole stack.
bool keeps_source_of(const models::Model& stored, models::Slot slot, const Selector& keep) {
  const auto keeps = [&](std::string name) { return keep(TensorInfo{.name = std::move(name)}); };
  if (slot.expert < 0) return keeps(stored.names().weight(slot));
  for (; slot.expert < stored.hyperparameters().expert_count(); ++slot.expert) {
    if (keeps(stored.names().weight(slot))) return true;
  }
  return std::ranges::any_of(stored.family()->stacks, [&](const models::StackRow& stack) {
    const std::string name = stored.names().in_body(stack.name, slot.layer);
    return std::ranges::count(stack.roles, slot.row->role) != 0 &&
           stored.checkpoint().contains(name) && keeps(name);
  });
}

}  // namespace

Checkpoint quantized_for_mlx_lm(const models::Model& stored, std::string_view type,
                                const QuantizeOptions& options) {
  const models::InMlxLm& mlx_lm = stored.family()->mlx_lm;
  if (mlx_lm.reads_hub_layout) return loadable_as_stored(stored).quantize(type, options);
  const models::MlxLmModel model = in_mlx_lm_layout(stored);
  const engine::Catalog& catalog = engine::Catalog::of(model.view);

  std::set<std::string> kept;
  std::set<std::string> in_eight_bits;
  for (const auto& [name, slot] : model.slots) {
    const std::optional<std::size_t> index = catalog.find(name);
    const std::optional<Scaling> scaling =
        index ? schemes::scaling_of(catalog, *index) : std::nullopt;
    // Such experts were trained in MXFP4, so any other type would only lose precision.
    const bool is_mxfp4_stack = slot.expert >= 0 && scaling && scaling->mode == "mxfp4";
    if (is_mxfp4_stack || options.keep(TensorInfo{.name = name}) ||
        keeps_source_of(stored, slot, options.keep)) {
      kept.insert(name);
    } else if (index && std::ranges::count(mlx_lm.eight_bit_roles, slot.row->role) != 0) {
      const Shape& shape = scaling ? scaling->shape : catalog.info(*index).shape;
      if (shape.back() % kMlxEightBitGroup == 0) in_eight_bits.insert(name);
    }
  }

  const auto traits_of = [&](const std::string& name) -> schemes::WeightTraits {
    using enum schemes::WeightClass;
    const auto found = model.slots.find(name);
    if (found == model.slots.end()) return {};
    const models::TensorRow& row = *found->second.row;
    // The encoder leaves routers alone, and takes any plain matrix.
    return {.kind = std::ranges::count(mlx_lm.unquantized_roles, row.role) != 0 ? Router : Matrix,
            .is_stack = row.is_per_expert() || row.role == mlx_lm.split.role};
  };
  const auto is_in_eight_bits = [&](const TensorInfo& info) {
    return in_eight_bits.contains(info.name);
  };
  const auto is_left = [&](const TensorInfo& info) {
    return kept.contains(info.name) || is_in_eight_bits(info);
  };
  Checkpoint most = quantized(model.view, type, {is_left, options.group_size}, {traits_of}).view;
  if (in_eight_bits.empty()) return most;
  return quantized(most, kMlxEightBits, {!Selector(is_in_eight_bits), kMlxEightBitGroup},
                   {traits_of})
      .view;
}

}  // namespace loadstone::ops
