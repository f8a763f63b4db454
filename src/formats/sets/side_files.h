#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "loadstone/dtype.h"
#include "loadstone/io.h"
#include "loadstone/options.h"

namespace loadstone::formats {

inline constexpr std::string_view kConfigFile = "config.json";

/// The config, tokenizer and other small files that go with a model folder's weights.
struct SideFiles {
  std::filesystem::path folder;
  std::vector<std::filesystem::path> names;  ///< Relative to `folder`.
  std::optional<DType> dtype;                ///< What `config.json` should now say.
  std::vector<std::string> left_out{};       ///< Other files and folders, apart from weights.
};

/// What to carry from the model folder `from` to `to`. Where they are the same, only a config whose
/// `dtype` changes.
SideFiles find_side_files(const std::filesystem::path& from, const std::filesystem::path& to,
                          std::optional<DType> dtype);

std::string read_side_file(const std::filesystem::path& path, const Limits& limits);

/// Writes and commits one of them.
void copy_side_file(const SideFiles& files, const std::filesystem::path& name, Sink& sink);

}  // namespace loadstone::formats
