#include "ops/lora/matching.h"

#include <set>

#include "core/messages.h"
#include "core/stop.h"
#include "ops/lora/gguf_adapter.h"
#include "ops/lora/placing.h"

namespace loadstone::lora {
namespace {

using Changes = std::map<std::string, Change>;

/// Finds the changes of one adapter.
class Matcher {
 public:
  Matcher(const models::Model& model, const std::optional<models::Ties>& ties,
          const Adapter& adapter)
      : model_(model),
        ties_(ties),
        adapter_(AdapterContents::of(adapter)),
        strength_(AdapterContents::strength_of(adapter)),
        placer_(model, ties, adapter_) {}

  Changes match() && {
    for (const auto& [name, replacement] : adapter_.replacements) {
      if (Change* change = change_of(name, "values")) change->replacement = &replacement;
    }
    for (const auto& [name, rows] : adapter_.trained_rows) {
      if (Change* change = change_of(name, "rows")) change->trained_rows.push_back(&rows);
    }
    for (const auto& [name, values] : adapter_.differences) {
      if (Change* change = change_of(name, "difference"))
        change->differences.emplace_back(values, strength_);
    }
    if (adapter_.gguf_architecture.empty()) {
      match_updates(adapter_.updates);
    } else {
      match_updates(gguf_updates_for(model_, adapter_));
    }
    for (const ParameterUpdate& parameter : adapter_.parameter_updates) {
      check_stop();
      add_placed(parameter.choices.size() == 1 ? parameter.choices.front().tensor
                                               : parameter.module + ".*",
                 placer_.place(parameter));
    }
    if (!unmatched_.empty()) {
      fail(ErrorCode::TensorNotFound, "{}: it changes {} that {} does not have: {}{}",
           adapter_.place,
           unmatched_.size() == 1 ? "a tensor" : grouped(unmatched_.size()) + " tensors",
           model_.catalog().place(), listed(unmatched_, 5), placer_.hint_for(unmatched_.front()));
    }
    if (ties_ && ties_->is_tied)
      share_across_tie(changes_[ties_->embedding], changes_[ties_->head]);
    return std::move(changes_);
  }

 private:
  /// Throws if the adapter has this kind of change for the tensor under two names.
  void claim(const std::string& tensor, const std::string& name, std::string_view kind) {
    if (claimed_.emplace(tensor, kind).second) return;
    fail(ErrorCode::DuplicateName, "{}: it changes {} of {} twice, once as {}", adapter_.place,
         in_quotes(tensor), model_.catalog().place(), in_quotes(name));
  }

  /// Null if the model has no such tensor.
  Change* change_of(const std::string& name, std::string_view kind) {
    const std::optional<std::string> tensor = placer_.find(name);
    if (!tensor) {
      unmatched_.push_back(name);
      return nullptr;
    }
    claim(*tensor, name, kind);
    return &changes_[*tensor];
  }

  MatchedUpdate at_strength(Update update, int expert = -1) const {
    update.scale *= strength_;
    return {adapter_.place, std::move(update), expert};
  }

  void match_updates(const std::map<std::string, Update>& updates) {
    for (const auto& [module, update] : updates) {
      check_stop();
      const std::string weight = module + ".weight";
      std::vector<PlacedUpdate> placed = placer_.place(module, update);
      // The updates of several parts of one tensor have been cut or padded.
      const bool is_whole =
          placed.size() == 1 && placed.front().update.b == update.b && placed.front().expert < 0;
      if (is_whole) claim(placed.front().tensor, weight, "update");
      add_placed(weight, std::move(placed), is_whole ? module : "");
      Change* bias = update.bias ? change_of(module + ".bias", "update") : nullptr;
      if (bias != nullptr) bias->bias_updates.push_back(at_strength(update));
    }
  }

  void add_placed(const std::string& name, std::vector<PlacedUpdate> placed,
                  const std::string& module = {}) {
    if (placed.empty()) unmatched_.push_back(name);
    for (PlacedUpdate& each : placed) {
      changes_[each.tensor].updates.push_back(at_strength(std::move(each.update), each.expert));
      changes_[each.tensor].updates.back().module = module;
    }
  }

  /// PEFT adapts each of a tied pair alone, but trains their tokens together.
  void share_across_tie(Change& embedding, Change& head) const {
    const auto share = [](const Change& from, Change& to) {
      if (to.replacement == nullptr && from.replacement != nullptr && !from.replacement->is_own) {
        to.replacement = from.replacement;
      }
    };
    if (adapter_.keeps_ties && head.replacement == nullptr)
      head.replacement = embedding.replacement;
    if (adapter_.keeps_ties && head.updates.empty()) head.updates = embedding.updates;
    // PEFT may save the one weight and its trained tokens under both names.
    const bool has_own_head = head.replacement != nullptr && head.replacement->is_own;
    if (!embedding.trained_rows.empty() && !has_own_head &&
        (head.trained_rows.empty() ||
         head.trained_rows[0]->indices == embedding.trained_rows[0]->indices)) {
      head.trained_rows = embedding.trained_rows;
      if (embedding.replacement != nullptr) head.replacement = nullptr;
    }
    share(embedding, head);
    share(head, embedding);
  }

  const models::Model& model_;
  const std::optional<models::Ties>& ties_;
  const AdapterContents& adapter_;
  double strength_;
  Placer placer_;
  Changes changes_;
  std::set<std::pair<std::string, std::string_view>> claimed_;
  std::vector<std::string> unmatched_;
};

/// Adds a later adapter's changes. Returns the tensors whose earlier replacements it overrules.
std::vector<std::string> add_changes(Changes& all, const Changes& later) {
  const auto append = [](auto& list, const auto& more) {
    list.insert(list.end(), more.begin(), more.end());
  };
  std::vector<std::string> overruled;
  for (const auto& [name, change] : later) {
    Change& sum = all[name];
    if (change.replacement != nullptr &&
        std::exchange(sum.replacement, change.replacement) != nullptr)
      overruled.push_back(name);
    append(sum.trained_rows, change.trained_rows);
    append(sum.differences, change.differences);
    append(sum.updates, change.updates);
    append(sum.bias_updates, change.bias_updates);
  }
  return overruled;
}

/// The embedding and the head are untied unless the adapters do the same to both.
void settle_tie(const Catalog& model, Matches& matches) {
  const models::Ties& ties = *matches.ties;
  const bool differ = matches.changes[ties.embedding] != matches.changes[ties.head];
  matches.unties = differ && ties.may_be_tied;
  if (matches.unties && !ties.can_be_untied) {
    fail(ErrorCode::Unsupported,
         "{}: it adapts {} and the head that {} ties to it differently, and this version cannot "
         "untie such a model",
         matches.place, in_quotes(ties.embedding), model.place());
  }
  // Once the two differ, the one that was not stored has to be.
  if (differ && !ties.head.empty() && !(model.find(ties.embedding) && model.find(ties.head)))
    return;
  for (const std::string& name : {ties.embedding, ties.head}) {
    if (!model.find(name) || matches.changes[name] == Change()) matches.changes.erase(name);
  }
}

}  // namespace

Matches match_adapters(const models::Model& model, std::span<const Adapter> adapters) {
  const Catalog& tensors = model.catalog();
  Matches matches{.place = {}, .changes = {}, .ties = model.ties()};
  for (const Adapter& adapter : adapters) {
    const std::string& place = AdapterContents::of(adapter).place;
    matches.place += (matches.place.empty() ? "" : " with ") + place;
    const std::vector<std::string> overruled =
        add_changes(matches.changes, Matcher(model, matches.ties, adapter).match());
    if (overruled.empty()) continue;
    tensors.origin().warn(
        {WarningCode::Ignored,
         fmt::format("{}: its whole tensors take the place of an earlier adapter's: {}", place,
                     listed(overruled, 3))});
  }
  if (matches.ties) settle_tie(tensors, matches);
  for (auto& [name, change] : matches.changes) {
    change.source = tensors.find(name)           ? name
                    : name == matches.ties->head ? matches.ties->embedding
                                                 : matches.ties->head;
  }
  return matches;
}

}  // namespace loadstone::lora
