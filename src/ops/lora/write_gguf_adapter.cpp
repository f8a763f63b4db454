#include <algorithm>
#include <set>

#include "core/messages.h"
#include "engine/steps/steps.h"
#include "models/blocks/decoder.h"
#include "models/pieces.h"
#include "ops/lora/factors.h"
#include "ops/lora/gguf_adapter.h"
#include "ops/lora/standard_updates.h"
#include "schemes/ggml/ggml.h"

namespace loadstone::lora {
namespace {

class GgufAdapterWriter {
 public:
  explicit GgufAdapterWriter(const StandardUpdates& updates)
      : updates_(updates),
        sizes_(updates.base().hyperparameters()),
        facts_(sizes_.family().llama_cpp) {}

  Checkpoint write() && {
    if (updates_.is_dora()) updates_.refuse("DoRA's magnitudes");
    if ((updates_.unties() || updates_.tied_head()) &&
        facts_.output != models::OutputTensor::Required) {
      updates_.refuse("an update of the embedding or the head of a model that ties the two");
    }
    for (const ModuleUpdate& each : updates_.modules()) write_module(each);
    if (updates_.tied_head()) write_module(*updates_.tied_head());
    for (const auto& [place, experts] : updates_.experts()) {
      const Update stack = stack_of_experts(experts);
      add(in_gguf_.module({sizes_.family().tensor(place.second), place.first}), stack);
    }
    formats::Description description;
    description.metadata = {{schemes::kGgufArchitecture, std::string(facts_.name)},
                            {"general.type", "adapter"},
                            {kGgufAdapterType, "lora"},
                            {kGgufAdapterAlpha, alpha_}};
    if (!unadapted_.empty()) {
      description.warnings.push_back(
          {WarningCode::Nonstandard,
           fmt::format(
               "{}: llama.cpp's {} cannot apply an adapter to {}, so it will not compute what was "
               "trained; merge the adapter with --lora instead",
               updates_.base().checkpoint().name(), facts_.name,
               listed(std::vector(unadapted_.begin(), unadapted_.end())))});
    }
    return updates_.checkpoint(std::move(entries_), std::move(description));
  }

 private:
  void write_module(const ModuleUpdate& module) {
    if (!module.slot || !has_gguf_factors(*module.slot->row))
      updates_.refuse(fmt::format("the update of {}", in_quotes(module.module)));
    const models::Slot& slot = *module.slot;
    const models::TensorRow& row = *slot.row;
    if (std::ranges::count(facts_.unadapted_roles, row.role) != 0 ||
        row.role == models::kClassifierRole)
      unadapted_.emplace(row.role);
    Update update = module.update;
    update.b = transformed(update.b, of_bias(row.transforms), sizes_);
    update.a = transformed(update.a, of_inputs(row.transforms), sizes_);
    // llama.cpp looks up the rows of the embedding's A.
    if (row.role == models::kEmbeddingRole) update.a = models::transposed(update.a);
    if (!row.split) return add(in_gguf_.module(slot), update);
    const std::int64_t rows = sizes_.evaluate(row.split->first_rows);
    add(in_gguf_.module(slot), {update.a, models::piece_of(update.b, 0, {0, rows}), update.scale});
    add(in_gguf_.in_body(row.split->second_gguf, slot.layer),
        {update.a, models::piece_of(update.b, 0, {rows, update.b->shape().front() - rows}),
         update.scale});
  }

  /// llama.cpp has one alpha, and divides it by each module's rank. B makes up for any difference.
  void add(const std::string& module, const Update& update) {
    const auto alpha =
        static_cast<float>(update.scale * static_cast<double>(update.b->shape().back()));
    if (entries_.infos.empty() && alpha != 0) alpha_ = alpha;
    const StepPtr b =
        alpha == alpha_ ? update.b : engine::weighted_sum_step({update.b}, {alpha / alpha_});
    for (const auto& [suffix, factor] : {std::pair(kGgufFactorA, update.a), {kGgufFactorB, b}}) {
      const bool stays = factor->dtype() == DType::F16 || factor->dtype() == DType::BF16;
      entries_.add(module + std::string(suffix),
                   stays ? factor : engine::cast_step(factor, DType::F32));
    }
  }

  const StandardUpdates& updates_;
  const models::Hyperparameters& sizes_;
  const models::InLlamaCpp& facts_;
  const models::ModuleNames in_gguf_ = models::ModuleNames::in_gguf();
  float alpha_ = 1;  // Never 0, which llama.cpp takes for a scale of 1.
  std::set<std::string> unadapted_;
  engine::Entries entries_;
};

}  // namespace

Checkpoint as_gguf_adapter(const Checkpoint& base, const Adapter& adapter) {
  const StandardUpdates updates(base, adapter, "llama.cpp");
  return GgufAdapterWriter(updates).write();
}

}  // namespace loadstone::lora
