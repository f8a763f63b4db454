#include "engine/lora/matching.h"

#include "core/messages.h"
#include "engine/quantization/scaled_weight.h"

namespace loadstone::engine {
namespace {

class Matcher {
 public:
  Matcher(const Catalog& model, const AdapterContents& adapter)
      : model_(model), adapter_(adapter), names_(model) {
    matches_.vocabulary = find_vocabulary(model, names_);
  }

  Matches match() && {
    for (const auto& [name, replacement] : adapter_.replacements) {
      assign(name, &Change::replacement, replacement);
    }
    for (const auto& [module, update] : adapter_.updates) {
      assign(module + ".weight", &Change::update, update);
      if (update.bias) assign(module + ".bias", &Change::bias_update, update);
    }
    if (!unmatched_.empty()) {
      fail(ErrorCode::TensorNotFound, "{}: it changes {} that {} does not have: {}{}",
           adapter_.place,
           unmatched_.size() == 1 ? "a tensor" : grouped(unmatched_.size()) + " tensors",
           model_.place(), listed(unmatched_, 5), names_.hint_for(unmatched_.front()));
    }
    if (matches_.vocabulary) follow_tie(*matches_.vocabulary);
    for (auto& [name, change] : matches_.changes) change.source = source_of(name);
    return std::move(matches_);
  }

 private:
  std::optional<std::string> target_of(const std::string& name) const {
    if (std::optional<std::string> stored = names_.find(name)) return stored;
    if (const auto& vocabulary = matches_.vocabulary) {
      for (const std::string& tied : {vocabulary->embedding, vocabulary->head}) {
        if (!tied.empty() && names_.bare(tied) == names_.bare(name)) return tied;
      }
    }
    // Schemes that rename the weight. Decoding it is then an error that names the scheme.
    for (const char* packed : {".qweight", ".weight_packed"}) {
      const auto stored = names_.find(std::string(module_of(name)) + packed);
      if (stored && name.ends_with(".weight")) return stored;
    }
    return std::nullopt;
  }

  template <class Part>
  void assign(const std::string& name, const Part* Change::* slot, const Part& part) {
    const std::optional<std::string> target = target_of(name);
    if (!target) return unmatched_.push_back(name);
    if (std::exchange(matches_.changes[*target].*slot, &part) != nullptr) {
      fail(ErrorCode::DuplicateName, "{}: it changes {} of {} twice, once as {}", adapter_.place,
           in_quotes(*target), model_.place(), in_quotes(name));
    }
  }

  Change change_of(const std::string& name) const {
    const auto found = matches_.changes.find(name);
    return found == matches_.changes.end() ? Change() : found->second;
  }

  /// The model then computes what it did in training, where PEFT adapts each of the two alone.
  void follow_tie(const Vocabulary& vocabulary) {
    Change embedding = change_of(vocabulary.embedding);
    Change head = change_of(vocabulary.head);
    if (vocabulary.is_tied) {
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
    matches_.unties = differ && vocabulary.may_be_tied;
    if (matches_.unties && !vocabulary.can_be_untied) {
      fail(ErrorCode::Unsupported,
           "{}: it adapts {} and the head that {} ties to it differently, and this version cannot "
           "untie such a model",
           adapter_.place, in_quotes(vocabulary.embedding), model_.place());
    }
    if (vocabulary.head.empty()) return;
    // One that is not stored has to be from now on, unless they are still the same.
    const bool parts =
        differ && !(model_.find(vocabulary.embedding) && model_.find(vocabulary.head));
    for (const auto& [name, change] :
         {std::pair(vocabulary.embedding, embedding), std::pair(vocabulary.head, head)}) {
      if (parts || (model_.find(name) && !change.does_the_same_as({}))) {
        matches_.changes[name] = change;
      } else {
        matches_.changes.erase(name);
      }
    }
  }

  std::string source_of(const std::string& name) const {
    if (model_.find(name)) return name;
    const Vocabulary& vocabulary = *matches_.vocabulary;
    return name == vocabulary.head ? vocabulary.embedding : vocabulary.head;
  }

  const Catalog& model_;
  const AdapterContents& adapter_;
  ModelNames names_;
  Matches matches_;
  std::vector<std::string> unmatched_;
};

}  // namespace

Matches match_adapter(const Catalog& model, const AdapterContents& adapter) {
  return Matcher(model, adapter).match();
}

}  // namespace loadstone::engine
