#include "ops/lora/matching.h"

#include "core/messages.h"
#include "core/stop.h"
#include "schemes/scaled_weight.h"

namespace loadstone::lora {
namespace {

class Matcher {
 public:
  Matcher(const models::Model& model, const AdapterContents& adapter)
      : model_(model), tensors_(model.catalog()), adapter_(adapter) {
    matches_.ties = model.ties();
  }

  Matches match() && {
    for (const auto& [name, replacement] : adapter_.replacements) {
      assign(name, &Change::replacement, replacement);
    }
    for (const auto& [module, update] : adapter_.updates) {
      check_stop();
      assign(module + ".weight", &Change::update, update);
      if (update.bias) assign(module + ".bias", &Change::bias_update, update);
    }
    if (!unmatched_.empty()) {
      fail(ErrorCode::TensorNotFound, "{}: it changes {} that {} does not have: {}{}",
           adapter_.place,
           unmatched_.size() == 1 ? "a tensor" : grouped(unmatched_.size()) + " tensors",
           tensors_.place(), listed(unmatched_, 5), hint_for(unmatched_.front()));
    }
    if (matches_.ties) follow_tie(*matches_.ties);
    for (auto& [name, change] : matches_.changes) change.source = source_of(name);
    return std::move(matches_);
  }

 private:
  std::optional<std::string> target_of(const std::string& name) const {
    if (std::optional<std::string> stored = model_.find(name)) return stored;
    if (const auto& ties = matches_.ties) {
      for (const std::string& tied : {ties->embedding, ties->head}) {
        if (!tied.empty() && model_.bare(tied) == model_.bare(name)) return tied;
      }
    }
    // Some schemes rename the weight. If one cannot be decoded, that is an error that names it.
    const std::string module = std::string(schemes::module_of(name)) + '.';
    for (const schemes::Scheme& scheme : schemes::all_schemes()) {
      for (const schemes::Naming& naming : scheme.namings) {
        const auto stored = name.ends_with(".weight")
                                ? model_.find(module + std::string(naming.weight))
                                : std::nullopt;
        if (stored) return stored;
      }
    }
    return std::nullopt;
  }

  /// Ends a message about a name that was not found.
  std::string hint_for(const std::string& name) const {
    if (model_.is_gguf()) return "; it has llama.cpp's names, so merge into its from_gguf view";
    std::vector<std::string_view> names;
    for (const TensorInfo& info : tensors_.entries().infos) names.emplace_back(info.name);
    return did_you_mean(name, names);
  }

  template <class Part>
  void assign(const std::string& name, const Part* Change::* slot, const Part& part) {
    const std::optional<std::string> target = target_of(name);
    if (!target) return unmatched_.push_back(name);
    if (std::exchange(matches_.changes[*target].*slot, &part) != nullptr) {
      fail(ErrorCode::DuplicateName, "{}: it changes {} of {} twice, once as {}", adapter_.place,
           in_quotes(*target), tensors_.place(), in_quotes(name));
    }
  }

  Change change_of(const std::string& name) const {
    const auto found = matches_.changes.find(name);
    return found == matches_.changes.end() ? Change() : found->second;
  }

  /// Decides what becomes of the embedding and the head. PEFT adapts each of a tied pair alone, so
  /// they are untied unless the adapter does the same to both.
  void follow_tie(const models::Ties& ties) {
    Change embedding = change_of(ties.embedding);
    Change head = change_of(ties.head);
    if (ties.is_tied) {
      const auto share = [](const Change& from, Change& to) {
        if (to.replacement == nullptr && from.replacement != nullptr && !from.replacement->is_own) {
          to.replacement = from.replacement;
        }
      };
      if (adapter_.keeps_ties && head.replacement == nullptr)
        head.replacement = embedding.replacement;
      if (adapter_.keeps_ties && head.update == nullptr) head.update = embedding.update;
      share(embedding, head);
      share(head, embedding);
    }
    const bool differ = !embedding.does_the_same_as(head);
    matches_.unties = differ && ties.may_be_tied;
    if (matches_.unties && !ties.can_be_untied) {
      fail(ErrorCode::Unsupported,
           "{}: it adapts {} and the head that {} ties to it differently, and this version cannot "
           "untie such a model",
           adapter_.place, in_quotes(ties.embedding), tensors_.place());
    }
    if (ties.head.empty()) return;
    // Once the two differ, the one that was not stored has to be.
    const bool needs_both = differ && !(tensors_.find(ties.embedding) && tensors_.find(ties.head));
    for (const auto& [name, change] :
         {std::pair(ties.embedding, embedding), std::pair(ties.head, head)}) {
      if (needs_both || (tensors_.find(name) && !change.does_the_same_as({}))) {
        matches_.changes[name] = change;
      } else {
        matches_.changes.erase(name);
      }
    }
  }

  std::string source_of(const std::string& name) const {
    if (tensors_.find(name)) return name;
    const models::Ties& ties = *matches_.ties;
    return name == ties.head ? ties.embedding : ties.head;
  }

  const models::Model& model_;
  const Catalog& tensors_;
  const AdapterContents& adapter_;
  Matches matches_;
  std::vector<std::string> unmatched_;
};

}  // namespace

Matches match_adapter(const models::Model& model, const AdapterContents& adapter) {
  return Matcher(model, adapter).match();
}

}  // namespace loadstone::lora
