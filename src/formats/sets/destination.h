#pragma once

#include <string>
#include <string_view>

#include "formats/format.h"
#include "io/path.h"

namespace loadstone::formats {

/// What a path to save to stands for.
struct Destination {
  const Format* format = nullptr;
  Path folder;      ///< Empty for the working directory.
  std::string set;  ///< The file's name, if it is not cut into shards.
  bool is_model_folder = false;
};

/// A known extension or a named format means a file, and anything else a model folder. Throws for
/// an extension that is misspelt, or of a format that cannot be written. `source_set` names the set
/// that is saved, if any.
Destination resolve_destination(const Path& path, std::string_view named_format,
                                std::string_view source_set);

}  // namespace loadstone::formats
