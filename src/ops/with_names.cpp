// Finds a checkpoint's tensors under the names that a model in memory has for them.

#include <algorithm>
#include <map>
#include <set>

#include "core/messages.h"
#include "loadstone/model_names.h"
#include "models/blocks/decoder.h"
#include "models/guesses.h"
#include "models/layouts.h"
#include "models/mlx_lm/layout.h"
#include "ops/gguf/from_gguf.h"
#include "schemes/scaled_weight.h"

namespace loadstone::models {
namespace {

using engine::Catalog;

/// Each ending of a name that begins after a dot.
std::vector<std::string_view> endings_of(std::string_view name) {
  std::vector<std::string_view> endings;
  for (std::size_t dot = 0; (dot = name.find('.')) != std::string_view::npos;) {
    name.remove_prefix(dot + 1);
    endings.push_back(name);
  }
  return endings;
}

/// For each prefix, the names of `shorter` that are among `longer` with that prefix before them. A
/// prefix that `shorter` has too is a module of the model, and no wrapper.
std::map<std::string, std::vector<std::string>> names_by_prefix(
    const std::set<std::string, std::less<>>& longer,
    const std::set<std::string, std::less<>>& shorter) {
  std::map<std::string, std::vector<std::string>> found;
  for (const std::string& name : longer) {
    for (const std::string_view ending : endings_of(name)) {
      if (!shorter.contains(ending)) continue;
      const std::string prefix = name.substr(0, name.size() - ending.size());
      const auto next = shorter.lower_bound(prefix);
      if (next == shorter.end() || !next->starts_with(prefix)) found[prefix].emplace_back(ending);
    }
  }
  return found;
}

/// The tensors of one checkpoint, by their bare names.
class BareNames {
 public:
  /// `names` are those of the destination, which may have a prefix of its own.
  BareNames(const Model& model, const std::vector<std::string>& names) : model_(model) {
    if (const Family* family = model.family()) {
      wanted_ = ModuleNames::found_in(names, family->tensors, family->body_prefix,
                                      family->model_types.back());
    }
    for (std::size_t i = 0; i < model.catalog().size(); ++i) {
      const TensorInfo& info = model.catalog().info(i);
      stored_.emplace(of_stored(info.name), i);
      // A quantised weight is decoded when it is delivered in the destination's dtype.
      const std::string decoded = schemes::decoded_name(info);
      if (decoded != info.name) stored_.emplace(of_stored(decoded), i);
    }
  }

  std::string of_wanted(const std::string& name) const {
    return of_stored(wanted_ ? wanted_->without_prefix(name) : name);
  }

  /// The indices of the tensors that the wanted name could mean.
  std::vector<std::size_t> find(const std::string& name) const {
    std::vector<std::size_t> found;
    for (auto [entry, end] = stored_.equal_range(of_wanted(name)); entry != end; ++entry) {
      found.push_back(entry->second);
    }
    return found;
  }

  /// For a model of no known family, whose wrapper may have any name. This adds the stored tensors
  /// under each prefix that, put on or taken off, accounts for most of the wanted names.
  void add_other_prefixes(const std::vector<std::string>& names) {
    std::set<std::string, std::less<>> stored;
    std::set<std::string, std::less<>> wanted;
    for (const auto& [name, index] : stored_) stored.insert(name);
    for (const std::string& name : names) wanted.insert(of_wanted(name));
    const std::multimap<std::string, std::size_t> before = stored_;
    const auto add = [&](const std::string& as, const std::string& from) {
      if (before.contains(as)) return;
      for (auto [entry, end] = before.equal_range(from); entry != end; ++entry)
        stored_.emplace(as, entry->second);
    };
    for (const auto& [prefix, endings] : names_by_prefix(stored, wanted)) {
      if (2 * endings.size() <= wanted.size()) continue;
      for (const std::string& ending : endings) add(ending, prefix + ending);
    }
    for (const auto& [prefix, endings] : names_by_prefix(wanted, stored)) {
      if (2 * endings.size() <= wanted.size()) continue;
      for (const std::string& ending : endings) add(prefix + ending, ending);
    }
  }

 private:
  std::string of_stored(std::string name) const {
    const Family* family = model_.family();
    if (family == nullptr) return model_.bare(std::move(name));
    name = with_newer_suffix(*family, std::move(name));
    const std::string body = std::string(family->body_prefix) + '.';
    name = model_.bare(std::move(name));
    return name.starts_with(body) ? name.substr(body.size()) : name;
  }

  const Model& model_;
  std::optional<ModuleNames> wanted_;
  std::multimap<std::string, std::size_t> stored_;
};

/// The model with the scales of its experts applied, whether they are stacked or not.
Model with_experts_decoded(const Model& model) {
  const Catalog& catalog = model.catalog();
  const auto is_scaled_expert = [&](const TensorInfo& info) {
    if (schemes::ScaledWeight::of(catalog.step(catalog.index_of(info.name))) == nullptr)
      return false;
    const std::string name = schemes::decoded_name(info);
    const std::optional<Slot> slot = model.slot_of(name);
    return slot ? slot->expert >= 0 : stack_named(*model.family(), model.bare(name)).has_value();
  };
  return Model(model.checkpoint().dequantize({.keep = !Selector(is_scaled_expert)}));
}

/// A stack whose experts are stored by themselves too would give each of them twice.
Model without_spare_stacks(const Model& model) {
  return Model(model.checkpoint().filter([&](const TensorInfo& info) {
    const std::optional<FoundStack> stack = stack_named(*model.family(), model.bare(info.name));
    return !stack || !model.find(model.names().weight(
                         {model.family()->tensor(stack->row->roles.front()), stack->layer, 0}));
  }));
}

/// Makes the tensors that a destination names, from a model that has transformers' values.
class NameFinder {
 public:
  /// `standard` is the same model in the standard layout, if that is at hand.
  NameFinder(const Model& model, std::optional<Checkpoint> standard,
             const std::vector<std::string>& names)
      : model_(model), bare_(model, names), standard_(std::move(standard)) {
    if (model.family() == nullptr) bare_.add_other_prefixes(names);
    for (const std::string& name : names) {
      if (const auto index = model.catalog().find(name)) claimed_.emplace(*index, name);
    }
  }

  void look_for(const std::string& name) {
    const Catalog& catalog = model_.catalog();
    if (const auto index = catalog.find(name)) return add_stored(name, *index);
    const std::vector<std::size_t> indices = bare_.find(name);
    if (indices.size() > 1) {
      std::vector<std::string> meant;
      meant.reserve(indices.size());
      for (const std::size_t index : indices) meant.push_back(catalog.info(index).name);
      fail(ErrorCode::DuplicateName, "{}: {} could be any of {}", catalog.place(), in_quotes(name),
           listed(meant));
    }
    if (!indices.empty()) return claim(name, indices.front());
    if (model_.family() == nullptr || !model_.config()) return;
    const std::string bare = bare_.of_wanted(name);
    const std::optional<Slot> slot = slot_of_tensor(model_.family()->tensors, bare, false);
    if (const std::optional<FoundStack> stack = stack_named(*model_.family(), bare)) {
      add_stack(name, *stack);
    } else if (slot && slot->expert >= 0) {
      add_expert(name, bare);
    } else if (slot && (slot->row->role == kHeadRole || slot->row->role == kEmbeddingRole)) {
      add_tied(name, bare);
    }
  }

  /// In the order of the stored tensors, which is the order that they are best read in.
  engine::Entries entries() && {
    engine::Entries all;
    for (const auto& [index, name] : renamed_) {
      all.add(model_.catalog().info(index), model_.catalog().step(index));
      all.infos.back().name = name;
    }
    all.append(std::move(made_));
    return all;
  }

 private:
  void add_stored(const std::string& name, std::size_t index) { renamed_.emplace(index, name); }

  void claim(const std::string& name, std::size_t index) {
    const std::string& stored = model_.catalog().info(index).name;
    const std::string& claimant = claimed_.emplace(index, name).first->second;
    if (claimant == name) return add_stored(name, index);
    if (claimant == stored) return;  // The destination has that tensor, and so this is another.
    fail(ErrorCode::DuplicateName, "{}: {} could be either {} or {}", model_.catalog().place(),
         in_quotes(stored), in_quotes(claimant), in_quotes(name));
  }

  const Model& experts() {
    if (experts_) return *experts_;
    return experts_.emplace(
        standard_ ? with_experts_decoded(Model(*standard_))
                  : in_standard_layout(with_experts_decoded(without_spare_stacks(model_))));
  }

  void add_stack(const std::string& name, const FoundStack& stack) {
    const Slot first{model_.family()->tensor(stack.row->roles.front()), stack.layer, 0};
    if (!experts().checkpoint().contains(experts().names().weight(first))) return;
    made_.add(name, stack_of(experts(), *stack.row, stack.layer, stack.holds_biases));
  }

  void add_expert(const std::string& name, const std::string& bare) {
    const Catalog& catalog = experts().catalog();
    const std::optional<std::string> found = experts().find(bare);
    if (found) made_.add(name, catalog.step(catalog.index_of(*found)));
  }

  /// A tied model may store only one of its embedding and its head.
  void add_tied(const std::string& name, const std::string& bare) {
    const std::optional<Ties> ties = model_.ties();
    if (!ties || !ties->is_tied || !bare.ends_with(".weight")) return;
    for (const std::string* stored : {&ties->embedding, &ties->head}) {
      if (const auto index = model_.catalog().find(*stored)) return add_stored(name, *index);
    }
  }

  const Model& model_;
  BareNames bare_;
  std::optional<Checkpoint> standard_;
  std::optional<Model> experts_;
  std::map<std::size_t, std::string> claimed_;
  std::multimap<std::size_t, std::string> renamed_;
  engine::Entries made_;
};

/// Restores GPT-2's quantised `Conv1D` weights, unless the destination takes their scales too.
Checkpoint with_values_as_in_memory(const Checkpoint& model,
                                    const std::vector<std::string>& names) {
  const Catalog& catalog = Catalog::of(model);
  const auto is_part = [&](const std::string& name) {
    const std::optional<std::size_t> index = catalog.find(name);
    return index && catalog.is_part(*index);
  };
  if (std::ranges::none_of(catalog.entries().steps, schemes::ScaledWeight::of) ||
      std::ranges::any_of(names, is_part)) {
    return model;
  }
  return with_conv1d_restored(Model(model), DType::F32, {});
}

}  // namespace

Checkpoint with_names(const Checkpoint& opened, const std::vector<std::string>& names) {
  Checkpoint model = with_values_as_in_memory(opened, names);
  const auto is_stored = [&](const std::string& name) { return model.contains(name); };
  if (std::ranges::all_of(names, is_stored)) return model;
  const Model stored(model);
  std::optional<Checkpoint> standard;
  if (stored.is_gguf()) {
    // A destination that has some of llama.cpp's names wants llama.cpp's model.
    if (stored.family() == nullptr || std::ranges::any_of(names, is_stored)) return model;
    standard = ops::standard_from_gguf(model);
  } else if (is_in_mlx_lm_layout(stored)) {
    standard = in_standard_layout(stored).checkpoint();
  }

  // Only GPT-2's matrices differ between the standard layout and a model in memory.
  const Model source = standard ? Model(with_conv1d_transposed(Model(*standard))) : stored;
  NameFinder finder(source, standard, names);
  for (const std::string& name : std::set(names.begin(), names.end())) finder.look_for(name);
  engine::Entries entries = std::move(finder).entries();

  std::set<std::string> found;
  for (const TensorInfo& info : entries.infos) found.insert(info.name);
  const Catalog& catalog = stored.catalog();
  for (std::size_t i = 0; i < catalog.size(); ++i) {
    if (!found.contains(catalog.info(i).name)) entries.add(catalog.info(i), catalog.step(i));
  }
  return catalog.view(std::move(entries));
}

}  // namespace loadstone::models
