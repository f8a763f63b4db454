#pragma once

#include <functional>

#include "loadstone/model_weights.h"
#include "models/model.h"

namespace loadstone::models {

/// Asks a scope for every module that a model's table and config give it.
class ModelBinder {
 public:
  /// The model is in the standard layout, and outlives this. Throws if its family is not known or
  /// its config is missing or broken.
  explicit ModelBinder(const Model& model, bool takes_draft_layers = false);

  const Hyperparameters& hyperparameters() const noexcept { return sizes_; }
  /// What the checkpoint may hold beside the modules that are bound.
  std::vector<Extras> extras() const;
  /// Whether it is the body of a language model alone, as one that makes embeddings is.
  bool lacks_head() const;

  /// Meant for `Scope::bind` and `Scope::plan`. It passes over the family's buffers and extras.
  ModelWeights operator()(const Scope& root) const;
  /// Asks for the same, and keeps nothing: a model may have 100,000 modules.
  void check(const Scope& root) const;
  /// As `without_copied_head`, for this model or a part of it. Later binds follow what it finds.
  Checkpoint settle_stored_head(const Checkpoint& checkpoint, const LoadOptions& options);

 private:
  /// Returns whether the head is bound from the embedding, or the reverse.
  bool bind_each(const Scope& root, const std::function<void(Module)>& take) const;

  const Model& model_;
  Hyperparameters sizes_;
  bool is_tied_;
};

/// The modules from which the embedding and the head are bound. Of a tied pair, one that is not
/// stored is bound from the other.
std::pair<std::string, std::string> embedding_and_head(const Scope& root,
                                                       std::span<const TensorRow> rows,
                                                       const ModuleNames& names, bool is_tied);

/// Many tied models store the head too. If it is a true copy, the result lacks it. If it differs,
/// `is_tied` becomes false and `options.on_warning` hears of it. `make` is planned first, so that
/// faults are reported before any data is read.
Checkpoint without_copied_head(const Checkpoint& checkpoint, std::span<const TensorRow> rows,
                               const ModuleNames& names,
                               const std::function<void(const Scope&)>& make,
                               const LoadOptions& options, bool& is_tied);

/// Throws if the config gives the model far more modules than the checkpoint has tensors. Naming
/// each that is missing would let a config of a few bytes cost gigabytes.
void require_enough_tensors(const Model& model);

/// AutoGPTQ gives every quantised layer a bias, of zeros where the model has none. The result lacks
/// those, and `options.on_warning` hears of them. With `reads` false, no data is read, and each
/// such bias is taken to be zeros. A model whose config names no quantisation is given back as it
/// is.
Checkpoint without_zero_biases(const Model& model, const LoadOptions& options, bool reads = true);

}  // namespace loadstone::models
