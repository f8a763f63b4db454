#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "formats/format.h"

namespace loadstone::formats {

/// All that is known of a checkpoint beside its tensors.
struct Description {
  std::string place;  ///< What messages call the whole.
  std::string format;
  std::vector<std::shared_ptr<const Source>> sources;
  Metadata metadata;
  std::vector<Warning> warnings;
  std::filesystem::path model_folder;  ///< Absolute. Empty unless it is a model folder's weights.
  std::string set_name{};              ///< The file's name, or the name that its shards share.
  Limits limits{};
};

/// The validated headers of one or more sources.
struct Contents {
  Description description;
  std::vector<TensorInfo> tensors;
};

/// `head` is the source's `read_head`.
Contents open_source(std::shared_ptr<const Source> source, std::string_view head,
                     const OpenOptions& options);

/// Appends `part`, renumbering its tensors' sources. Of two metadata values under one key, the
/// first stays, with a warning.
void append(Contents& whole, Contents part, const Limits& limits);

}  // namespace loadstone::formats
