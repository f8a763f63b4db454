#include "models/binder.h"

#include <algorithm>
#include <map>
#include <set>

#include "bind/planner.h"
#include "core/messages.h"
#include "models/common_blocks.h"
#include "models/common_keys.h"
#include "models/config.h"
#include "schemes/config_entries.h"

namespace loadstone::models {
namespace {

/// What the config makes of a row, worked out once for all its layers and experts.
struct RowSizes {
  Shape shape;
  bool has_bias;
};

Linear bound(const Scope& scope, const RowSizes& sizes) {
  if (sizes.shape.size() == 2) return {scope, sizes.shape[1], sizes.shape[0], sizes.has_bias};
  Linear vector;
  vector.weight = scope.get("weight", sizes.shape);
  vector.rows = vector.weight.shape()[0];
  if (sizes.has_bias) vector.bias = scope.get("bias", sizes.shape);
  return vector;
}

}  // namespace

std::pair<Scope, Scope> embedding_and_head(const Scope& root, std::span<const TensorRow> rows,
                                           const ModuleNames& names, bool is_tied) {
  Scope embedding = root / names.module({find_role(rows, kEmbeddingRole)});
  Scope head = root / names.module({find_role(rows, kHeadRole)});
  if (is_tied && head.names().empty()) head = embedding;
  if (is_tied && embedding.names().empty()) embedding = head;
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

ModelBinder::ModelBinder(const Model& model)
    : model_(model),
      sizes_(model.hyperparameters()),
      is_tied_(sizes_.family().tensor(kHeadRole) != nullptr && sizes_.flag(keys::kTied.key)) {
  require_enough_tensors(model);
}

Checkpoint ModelBinder::settle_stored_head(const Checkpoint& checkpoint,
                                           const LoadOptions& options) {
  return without_copied_head(checkpoint, sizes_.family().tensors, model_.names(), *this, options,
                             is_tied_);
}

ModelWeights ModelBinder::operator()(const Scope& root) const {
  const Family& family = sizes_.family();
  ModelWeights weights;
  weights.architecture_ = family.name;
  weights.hyperparameters_ = sizes_.values();
  if (family.is_decoder) {
    const Config& config = weights.config_.emplace(decoder_config(sizes_));
    weights.hyperparameters_["embedding_scale"] = config.embedding_scale;
    weights.hyperparameters_["norms_add_one"] = config.norms_add_one;
  }

  std::map<std::string_view, Scope> tied_scopes;
  if (family.tensor(kHeadRole) != nullptr) {
    const auto [embedding, head] =
        embedding_and_head(root, family.tensors, model_.names(), is_tied_);
    tied_scopes = {{kEmbeddingRole, embedding}, {kHeadRole, head}};
    weights.is_head_tied_ = embedding.prefix() == head.prefix();
    weights.hyperparameters_[std::string(keys::kTied.key)] = is_tied_;
    if (weights.config_) weights.config_->tie_word_embeddings = is_tied_;
  }

  const ModuleNames usual = ModuleNames::usual(family.body_prefix);
  std::map<const TensorRow*, RowSizes> row_sizes;
  for (const Slot& slot : sizes_.slots()) {
    const TensorRow& row = *slot.row;
    const auto tied = tied_scopes.find(row.role);
    const Scope scope =
        tied != tied_scopes.end() ? tied->second : root / model_.names().module(slot);
    if (row.is_optional && scope.names().empty()) continue;
    if (!row_sizes.contains(&row)) row_sizes[&row] = {sizes_.shape_of(row), sizes_.has_bias(row)};
    weights.index_[{slot.layer, slot.expert, std::string(row.role)}] = weights.modules_.size();
    weights.modules_.push_back({bound(scope, row_sizes.at(&row)), std::string(row.role), slot.layer,
                                slot.expert, usual.module(slot)});
  }
  root.ignore(family.buffers);
  for (const Extras& extras : model_.extras()) root.ignore(extras.globs);
  return weights;
}

}  // namespace loadstone::models
