#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/messages.h"
#include "models/mlx_lm/names.h"
#include "models/pieces.h"
#include "ops/lora/factors.h"
#include "ops/lora/layouts.h"
#include "ops/lora/standard_updates.h"

namespace loadstone::lora {
namespace {

/// mlx-lm has one rank and one scale. Lower ranks are padded, and B makes up for another scale.
class MlxLmAdapterWriter {
 public:
  explicit MlxLmAdapterWriter(const StandardUpdates& updates)
      : updates_(updates), base_(updates.base()) {
    for (const ModuleUpdate& each : updates.modules()) admit(each.update);
    for (const auto& [place, experts] : updates.experts()) {
      for (const Update& expert : experts) admit(expert);
    }
  }

  Checkpoint write() && {
    const models::Family* family = base_.config() ? base_.family() : nullptr;
    if (family != nullptr && (!family->is_causal || !family->mlx_lm.has_model))
      updates_.refuse(
          fmt::format("the updates of {}, for which mlx-lm has no model", family->title));
    const bool has_own_head =
        family != nullptr && family->mlx_lm.head == models::MlxLmHead::NeverTied;
    if (updates_.unties() && !has_own_head)
      updates_.refuse("an update of only the embedding or the head of a model that ties the two");
    for (const ModuleUpdate& each : updates_.modules()) write_module(each);
    if (updates_.tied_head() && has_own_head) write_module(*updates_.tied_head());
    for (const auto& [place, experts] : updates_.experts())
      write_experts({family->tensor(place.second), place.first}, experts);

    // mlx-lm also looks for `keys` among the whole names, whatever `num_layers` is.
    const nlohmann::json config{
        {"fine_tune_type", updates_.is_dora() ? "dora" : "lora"},
        {"num_layers", 0},
        {"lora_parameters",
         {{"rank", rank_}, {"scale", scale_}, {"dropout", 0.0}, {"keys", keys_}}}};
    formats::Description description;
    description.set_name = kMlxLmAdapterFile;
    description.made_files.emplace(
        kAdapterConfig,
        config.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + '\n');
    return updates_.checkpoint(std::move(entries_), std::move(description));
  }

 private:
  void admit(const Update& update) {
    if (!update.a) return;
    if (rank_ == 0 && update.scale != 0) scale_ = update.scale;
    rank_ = std::max(rank_, update.rank());
  }

  void write_module(const ModuleUpdate& each) {
    std::string module = each.module;
    if (each.slot) {
      const models::InMlxLm& facts = base_.family()->mlx_lm;
      const models::TensorRow& row = *each.slot->row;
      // What mlx-lm does not quantise is no linear layer there.
      if (row.role == facts.split.role ||
          std::ranges::count(facts.unquantized_roles, row.role) != 0)
        updates_.refuse(fmt::format("the update of {}", in_quotes(each.module)));
      module = mlx_lm_module(base_.hyperparameters(), std::string(row.hub), *each.slot);
    } else if (base_.config() && base_.family() != nullptr) {
      updates_.refuse(
          fmt::format("the update of {}, which is not of the text model", in_quotes(each.module)));
    }
    const Update update = with_rank_and_scale(each.update, rank_, scale_);
    add(module, models::transposed(update.a), models::transposed(update.b));
    if (!update.magnitudes) return;
    const bool is_embedding = update.layer == Update::Layer::Embedding;
    if (is_embedding != (update.lengths == Update::Lengths::OfInputs))
      updates_.refuse(
          fmt::format("DoRA's magnitudes of the columns of {}", in_quotes(each.module)));
    entries_.add(module + ".m", update.magnitudes);
  }

  void write_experts(const models::Slot& slot, std::vector<Update> experts) {
    if (updates_.is_dora()) updates_.refuse("DoRA's magnitudes of experts");
    for (Update& expert : experts) {
      if (expert.a) expert = with_rank_and_scale(expert, rank_, scale_);
    }
    const Update stack = stack_of_experts(std::move(experts));
    add(mlx_lm_module(base_.hyperparameters(), mlx_lm_stack_module(*base_.family(), *slot.row),
                      slot),
        stack.a, stack.b);
  }

  void add(const std::string& module, const StepPtr& a, const StepPtr& b) {
    keys_.push_back(module);
    entries_.add(module + ".lora_a", a);
    entries_.add(module + ".lora_b", b);
  }

  const StandardUpdates& updates_;
  const models::Model& base_;
  std::int64_t rank_ = 0;
  double scale_ = 1;
  std::vector<std::string> keys_;
  engine::Entries entries_;
};

}  // namespace

Checkpoint as_mlx_lm_adapter(const Checkpoint& base, const Adapter& adapter) {
  const StandardUpdates updates(base, adapter, "mlx-lm");
  return MlxLmAdapterWriter(updates).write();
}

}  // namespace loadstone::lora
