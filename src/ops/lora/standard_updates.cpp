#include "ops/lora/standard_updates.h"

#include "core/messages.h"
#include "models/guesses.h"
#include "models/layouts.h"
#include "models/pieces.h"
#include "ops/gguf/from_gguf.h"
#include "ops/lora/factors.h"
#include "ops/lora/fitting.h"
#include "ops/lora/unmerged.h"
#include "schemes/scheme.h"

namespace loadstone::lora {
namespace {

/// Decoding is lazy, and gives each weight its true shape.
models::Model standard_base(const Checkpoint& base) {
  if (models::is_gguf_model(base)) return models::Model(ops::standard_from_gguf(base));
  const models::Model stored(holds_unmerged_adapter(base) ? without_own_adapter(base) : base);
  if (!stored.config()) return models::Model(stored.checkpoint().dequantize());
  return models::Model(in_standard_layout(stored).checkpoint().dequantize());
}

Update update_of_term(const Term& term, bool is_embedding) {
  Update update{term.right, term.left, term.scale};
  if (term.is_transposed) {
    update = transposed_update(update);
    update.layer = is_embedding ? Update::Layer::Embedding : Update::Layer::FanInFanOut;
  }
  update.magnitudes = term.lengths;
  const bool is_of_outputs = term.is_transposed == (term.lines == Lines::Columns);
  update.lengths = is_of_outputs ? Update::Lengths::OfOutputs : Update::Lengths::OfInputs;
  return update;
}

}  // namespace

StandardUpdates::StandardUpdates(const Checkpoint& base, const Adapter& adapter,
                                 std::string_view layout)
    : base_(standard_base(base)),
      adapter_(adapter),
      layout_(layout),
      warnings_(adapter.warnings()) {
  Matches matches = match_adapters(base_, {&adapter, 1});
  const models::Ties ties = matches.ties.value_or(models::Ties());
  // PEFT saves the update that a tied pair shares under both names.
  unties_ = matches.unties && ties.is_tied && !AdapterContents::of(adapter).keeps_ties;
  for (auto& [name, change] : matches.changes) {
    // PEFT also saves the frozen embedding and head, if either is adapted.
    if (change.replacement == nullptr || change.replacement->is_own ||
        (name != ties.embedding && name != ties.head) || !is_from_peft() ||
        change.replacement->values->shape() != base_.checkpoint().info(change.source).shape) {
      continue;
    }
    change.replacement = nullptr;
    warnings_.push_back(
        {WarningCode::Ignored,
         fmt::format("{}: its frozen copy of {} is taken to be the base's, and left out",
                     matches.place, in_quotes(name))});
  }

  for (const auto& [name, tensor] : fit_adapters(base_.catalog(), matches).tensors) {
    if (!matches.changes.at(name).trained_rows.empty())
      refuse("the trained tokens of " + in_quotes(name));
    if (tensor.is_replaced) refuse("the whole tensor " + in_quotes(name));
    if (tensor.terms.empty()) continue;
    if (tensor.base->shape().size() != 2 || tensor.terms.at(-1).size() != 1) {
      refuse(
          fmt::format("the update of {}, which is no matrix of a linear layer", in_quotes(name)));
    }
    const std::string module(schemes::module_of(name));
    const bool is_embedding = name == ties.embedding || models::is_embedding_module(module);
    Update update = update_of_term(tensor.terms.at(-1).front(), is_embedding);
    is_dora_ |= update.magnitudes != nullptr;
    const std::optional<models::Slot> slot = base_.config() ? base_.slot_of(name) : std::nullopt;
    if (slot && slot->expert >= 0) {
      std::vector<Update>& all = experts_[{slot->layer, slot->row->role}];
      all.resize(base_.hyperparameters().expert_count());
      if (slot->expert >= std::ssize(all)) refuse(in_quotes(name) + ", which the config lacks");
      all[slot->expert] = std::move(update);
      continue;
    }
    const bool stays_tied = ties.is_tied && !unties_ && !ties.head.empty();
    if (stays_tied && (name == ties.embedding || name == ties.head)) {
      if (tied_head_) continue;
      Term term = tensor.terms.at(-1).front();
      term.is_transposed = false;
      tied_head_ = {std::string(schemes::module_of(ties.head)),
                    slot ? base_.slot_of(ties.head) : slot, update_of_term(term, false)};
      term.is_transposed = true;
      modules_.push_back({std::string(schemes::module_of(ties.embedding)),
                          slot ? base_.slot_of(ties.embedding) : slot, update_of_term(term, true)});
      continue;
    }
    modules_.push_back({module, slot, std::move(update),
                        is_from_peft() ? matches.changes.at(name).updates.front().module : ""});
  }
}

void StandardUpdates::refuse(std::string_view what) const {
  fail(ErrorCode::Unsupported,
       "{}: converted for {}, it cannot hold {}; merge the adapter with --lora instead",
       AdapterContents::of(adapter_).place, layout_, what);
}

Checkpoint StandardUpdates::checkpoint(engine::Entries entries,
                                       formats::Description description) const {
  const AdapterContents& adapter = AdapterContents::of(adapter_);
  description.place = adapter.place;
  description.sources = adapter.sources;
  description.file_versions = adapter.file_versions;
  description.warnings.insert(description.warnings.begin(), warnings_.begin(), warnings_.end());
  return Catalog::make(std::move(description), std::move(entries));
}

}  // namespace loadstone::lora
