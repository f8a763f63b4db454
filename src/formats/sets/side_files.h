#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "loadstone/dtype.h"
#include "loadstone/io.h"

namespace loadstone::formats {

/// The config, tokenizer and other small files that go with a model folder's weights.
struct SideFiles {
  std::filesystem::path folder;
  std::vector<std::filesystem::path> names;  ///< Relative to `folder`.
  std::optional<DType> dtype;                ///< What `config.json` should now say.
};

/// What to carry from the model folder `from` to `to`. Where they are the same, only a config whose
/// `dtype` changes.
SideFiles find_side_files(const std::filesystem::path& from, const std::filesystem::path& to,
                          std::optional<DType> dtype);

/// Writes and commits one of them.
void copy_side_file(const SideFiles& files, const std::filesystem::path& name, Sink& sink);

}  // namespace loadstone::formats
