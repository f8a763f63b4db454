#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "formats/contents.h"
#include "formats/sets/side_files.h"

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
  /// Set if a model folder gets side files. It gives those that are not copies of the source's.
  std::function<formats::MadeFiles()> made_files;
  std::vector<std::string> outdated_files;  ///< Side files that no longer hold, and stay behind.
  std::set<std::string, std::less<>> withdrawn_files;  ///< The same, but they cause no warning.
  formats::StreamedFiles streamed_files;

  // For a folder with models in subfolders, `tensors` are those of each component in turn, under
  // their names in the whole. Of the other members above, only `tied_away` is then used.

  std::vector<Declaration> components;
  std::string subfolder;  ///< Of a component.
  formats::SideFiles files_beside_components;
};

}  // namespace loadstone::engine
