#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "engine/steps/step.h"
#include "formats/contents.h"
#include "io/path.h"

namespace loadstone::schemes {

/// What a file from llama-imatrix claims, in either of its formats. No value has been read.
struct ImportanceFile {
  /// The steps are F32, with one axis that is not empty.
  struct Entry {
    engine::StepPtr sums;    ///< Of the squares of each column's inputs, matrix after matrix.
    engine::StepPtr counts;  ///< How many inputs are in those sums: of each matrix, or of all.
    engine::StepPtr signed_sums{};  ///< Of the inputs themselves. Null in older files.
  };

  std::string place;                                    ///< Its path or URL, for messages.
  std::string base_name;                                ///< Without its folder.
  formats::FileVersions version{};                      ///< Its one entry is this file's.
  std::map<std::string, Entry, std::less<>> entries{};  ///< By the name of the weight.
  std::string dataset{};                                ///< Empty if the file does not say.
  std::uint32_t chunks = 0;                             ///< 0 if the file does not say.
};

ImportanceFile open_importance_file(const Path& path_or_url, const Limits& limits);

}  // namespace loadstone::schemes
