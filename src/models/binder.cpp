#include "models/binder.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "bind/planner.h"
#include "core/json_text.h"
#include "core/messages.h"
#include "models/blocks/decoder.h"
#include "models/blocks/keys.h"
#include "models/config.h"
#include "models/layouts.h"
#include "models/rope.h"
#include "schemes/config_entries.h"
#include "schemes/scheme.h"

namespace loadstone::models {
namespace {

Module bound(const Scope& root, const std::string& module, const Slot& slot,
             const Hyperparameters& sizes) {
  const Shape shape = sizes.shape_of(slot);
  const bool has_bias = sizes.has_bias(*slot.row);
  Module result{{},
                std::string(slot.row->role),
                slot.layer,
                slot.expert,
                ModuleNames::usual(sizes).module(slot)};
  if (slot.row->is_parameter) {
    result.weight_name = result.name.substr(result.name.rfind('.') + 1);
    result.name = std::string(schemes::module_of(result.name));
    result.weight = root.get(module, shape);
  } else if (shape.size() == 2) {
    static_cast<Linear&>(result) = Linear(root / module, shape[1], shape[0], has_bias);
    return result;
  } else {
    result.weight = (root / module).get("weight", shape);
  }
  result.rows = result.weight.shape()[0];
  if (has_bias) result.bias = (root / module).get("bias", {result.rows});
  return result;
}

/// What an engine must know of the attention that no single key says.
void add_attention_facts(const Hyperparameters& sizes, Metadata& facts) {
  const Family& family = sizes.family();
  if (family.is_causal) {
    facts["embedding_scale"] =
        family.scales_embedding ? std::sqrt(sizes.size(keys::kHiddenSize.key)) : 1.0;
    facts["norms_add_one"] = norms_add_one(family);
  }
  if (has_rope(family)) facts[std::string(keys::kRopeTheta.key)] = rope_of(sizes, true).theta;
  if (family.sliding_rope == SlidingRope::Own)
    facts[std::string(keys::kSlidingTheta.key)] = rope_of(sizes, false).theta;
  if (family.fits_config) return;
  for (const KeyRow& row : family.keys) {
    const formats::Settings value = sizes.or_default(row.key);
    if (row.type == KeyType::Json && value.is_set()) facts[std::string(row.key)] = value.json();
  }
  if (has_rope(family))
    facts[std::string(keys::kRopeParameters.key)] = sizes.rope_parameters(true).json();
  if (family.key(keys::kLayerTypes.key) == nullptr) return;
  std::vector<std::string> types;
  types.reserve(sizes.layer_count());
  for (int layer = 0; layer < sizes.layer_count(); ++layer) {
    types.push_back(
        json_string(sizes.is_full_layer(layer) ? kFullAttention : family.layer_types.other));
  }
  facts[std::string(keys::kLayerTypes.key)] = fmt::format("[{}]", fmt::join(types, ","));
}

}  // namespace

std::pair<std::string, std::string> embedding_and_head(const Scope& root,
                                                       std::span<const TensorRow> rows,
                                                       const ModuleNames& names, bool is_tied) {
  std::string embedding = names.module({find_role(rows, kEmbeddingRole)});
  std::string head = names.module({find_role(rows, kHeadRole)});
  if (is_tied && (root / head).names().empty()) head = embedding;
  if (is_tied && (root / embedding).names().empty()) embedding = head;
  return {embedding, head};
}

Checkpoint without_copied_head(const Checkpoint& checkpoint, std::span<const TensorRow> rows,
                               const ModuleNames& names,
                               const std::function<void(const Scope&)>& make,
                               const LoadOptions& options, bool& is_tied) {
  if (!is_tied) return checkpoint;
  const Slot head{find_role(rows, kHeadRole)};
  const Ties ties{names.weight({find_role(rows, kEmbeddingRole)}), names.weight(head)};
  if (!checkpoint.contains(ties.embedding) || !checkpoint.contains(ties.head)) return checkpoint;
  binding::Planner::plan_untouched(checkpoint, options, make);
  if (compare_stored_head(checkpoint, ties, options) == StoredHead::Copy) {
    const std::string prefix = names.module(head) + '.';
    return checkpoint.filter(
        [&](const TensorInfo& info) { return !info.name.starts_with(prefix); });
  }
  if (options.on_warning) {
    options.on_warning(
        {WarningCode::Nonstandard,
         fmt::format("{}: the config ties {} to the embedding, but they differ; both are loaded",
                     checkpoint.name(), in_quotes(ties.head))});
  }
  is_tied = false;
  return checkpoint;
}

void require_enough_tensors(const Model& model) {
  constexpr std::size_t kAlwaysListed = 4096;
  const std::size_t modules = model.hyperparameters().slots().size();
  const std::size_t tensors = model.checkpoint().size();
  if (modules <= kAlwaysListed + 4 * tensors) return;
  fail(ErrorCode::TensorNotFound,
       "{}: the tensors do not fit the model: its config gives it {} modules, and with {} tensors "
       "most are missing",
       model.checkpoint().name(), grouped(modules), grouped(tensors));
}

Checkpoint without_zero_biases(const Model& model, const LoadOptions& options, bool reads) {
  const Checkpoint& checkpoint = model.checkpoint();
  if (model.family() == nullptr || !model.config() || !schemes::quantization_in(*model.config())) {
    return checkpoint;
  }
  const Hyperparameters& sizes = model.hyperparameters();
  std::vector<std::string> unasked;
  for (const Slot& slot : sizes.slots()) {
    const std::string name = model.names().bias(slot);
    if (checkpoint.contains(name) && !sizes.has_bias(*slot.row)) unasked.push_back(name);
  }
  if (unasked.empty()) return checkpoint;
  std::set<std::string> zeros(unasked.begin(), unasked.end());
  if (reads) {
    const LoadOptions as_floats{.dtype = DType::F32, .stop = options.stop};
    for (const auto& [name, bias] : checkpoint.select(unasked).load(as_floats)) {
      const Values<float> values = bias.values<float>();
      if (std::ranges::count(values, 0.0F) != std::ranges::ssize(values)) zeros.erase(name);
    }
  }
  if (options.on_warning && !zeros.empty()) {
    options.on_warning({WarningCode::Ignored,
                        fmt::format("{}: {} biases that the config does not give the model hold "
                                    "only zeros, and are left out",
                                    checkpoint.name(), grouped(zeros.size()))});
  }
  return checkpoint.filter([&](const TensorInfo& info) { return !zeros.contains(info.name); });
}

ModelBinder::ModelBinder(const Model& model, bool takes_draft_layers)
    : model_(model),
      sizes_(model.hyperparameters().with_draft_layers(takes_draft_layers ? draft_layers_in(model)
                                                                          : 0)),
      is_tied_(sizes_.family().tensor(kHeadRole) != nullptr && sizes_.flag(keys::kTied.key)) {
  check_config(sizes_);
  require_enough_tensors(model);
}

std::vector<Extras> ModelBinder::extras() const {
  std::vector<Extras> all = model_.extras();
  Extras drafts{{}, "its draft layers"};
  const TensorRows& rows = sizes_.family().tensors;
  for (int draft = draft_layers_in(model_); draft-- > sizes_.draft_layers();) {
    drafts.globs.push_back(model_.names().layer_prefix(rows, sizes_.layer_count() + draft) + '*');
  }
  Extras unused{{}, "modules that it does not use"};
  for (const Slot& slot : sizes_.lingering_slots())
    unused.globs.push_back(model_.names().module(slot) + ".*");
  for (Extras* each : {&drafts, &unused}) {
    if (!each->globs.empty()) all.push_back(std::move(*each));
  }
  return all;
}

bool ModelBinder::lacks_head() const {
  const TensorRow* head = sizes_.family().tensor(kHeadRole);
  return head != nullptr && !is_tied_ &&
         (sizes_.is_classifier() || model_.names().body().empty()) &&
         (Scope(model_.checkpoint()) / model_.names().module({head})).names().empty();
}

Checkpoint ModelBinder::settle_stored_head(const Checkpoint& checkpoint,
                                           const LoadOptions& options) {
  return without_copied_head(
      checkpoint, sizes_.family().tensors, model_.names(), [&](const Scope& root) { check(root); },
      options, is_tied_);
}

ModelWeights ModelBinder::operator()(const Scope& root) const {
  const Family& family = sizes_.family();
  ModelWeights weights;
  weights.architecture_ = family.name;
  weights.hyperparameters_ = sizes_.values();
  add_attention_facts(sizes_, weights.hyperparameters_);
  if (family.fits_config) weights.config_ = decoder_config(sizes_);

  if (family.tensor(kHeadRole) != nullptr) {
    weights.hyperparameters_[std::string(keys::kTied.key)] = is_tied_;
    if (weights.config_) weights.config_->tie_word_embeddings = is_tied_;
  }
  weights.modules_.reserve(sizes_.slots().size());
  weights.is_head_tied_ = bind_each(root, [&](Module module) {
    weights.index_[{module.layer, module.expert, module.role}] = weights.modules_.size();
    weights.modules_.push_back(std::move(module));
  });
  return weights;
}

void ModelBinder::check(const Scope& root) const {
  bind_each(root, [](const Module& /*module*/) {});
}

bool ModelBinder::bind_each(const Scope& root, const std::function<void(Module)>& take) const {
  const Family& family = sizes_.family();
  std::map<std::string_view, std::string> tied_modules;
  bool shares_head = false;
  if (family.tensor(kHeadRole) != nullptr) {
    const auto [embedding, head] =
        embedding_and_head(root, family.tensors, model_.names(), is_tied_);
    tied_modules = {{kEmbeddingRole, embedding}, {kHeadRole, head}};
    shares_head = embedding == head;
  }
  for (const Slot& slot : sizes_.slots()) {
    const TensorRow& row = *slot.row;
    const auto tied = tied_modules.find(row.role);
    const std::string module =
        tied != tied_modules.end() ? tied->second : model_.names().module(slot);
    if (row.is_optional ? (root / module).names().empty() : row.role == kHeadRole && lacks_head())
      continue;
    take(bound(root, module, slot, sizes_));
  }
  root.ignore(family.buffers);
  for (const Extras& each : extras()) root.ignore(each.globs);
  return shares_head;
}

}  // namespace loadstone::models
