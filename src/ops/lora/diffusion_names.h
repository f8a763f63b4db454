#pragma once

#include <map>
#include <optional>
#include <string>

#include "engine/catalog.h"

// A diffusion model has several components. Each tool, and each kind of checkpoint, marks them with
// prefixes of its own, and kohya's scripts also turn the dots of a module's name into underscores.

namespace loadstone::lora {

/// A checkpoint's tensors, by what every such spelling of their names has in common.
class DiffusionNames {
 public:
  explicit DiffusionNames(const engine::Catalog& model);

  /// The tensor that an adapter's name stands for. Throws if several could be meant.
  std::optional<std::string> find(const std::string& name) const;
  /// Ends a message about a name that was not found, with the layout that it looks like.
  std::string hint_for(const std::string& name) const;

 private:
  const engine::Catalog& model_;
  std::multimap<std::string, std::size_t> by_path_;
};

}  // namespace loadstone::lora
