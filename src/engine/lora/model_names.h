#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "engine/catalog.h"

namespace loadstone::engine {

/// Finds a model's tensors by an adapter's names for them. Those follow the model as it was in
/// memory, with or without its head, so the prefixes may differ from the file's.
class ModelNames {
 public:
  explicit ModelNames(const Catalog& model);

  /// The model's name for the tensor. Throws if several tensors could be meant.
  std::optional<std::string> find(const std::string& name) const;
  /// The name without the modules that only wrap others: `layers.0.mlp.up_proj.weight`.
  std::string bare(std::string name) const;
  /// Ends a message about a name that was not found.
  std::string hint_for(const std::string& name) const;

 private:
  const Catalog& model_;
  std::string model_type_;
  std::multimap<std::string, std::size_t> by_bare_name_;
};

}  // namespace loadstone::engine
