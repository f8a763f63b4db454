#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "engine/catalog.h"
#include "loadstone/options.h"

namespace loadstone::engine {

/// What a writer is going to write.
struct Declaration {
  std::vector<TensorInfo> tensors;
  std::optional<Metadata> metadata;
  std::set<std::string, std::less<>> tied_away;  ///< Names that the metadata stands in for.
  std::string source_format;                     ///< Empty unless it comes from a file.
  std::vector<std::string> sources;
  std::string source_set;
  io::Place model_folder;
  std::optional<Checkpoint> model;  ///< Whose side files a model folder gets.
};

Declaration declare(std::vector<TensorInfo> tensors, const SaveOptions& options);
Declaration declare(const Checkpoint& checkpoint, const SaveOptions& options);

}  // namespace loadstone::engine
