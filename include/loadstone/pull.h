#pragma once

#include <filesystem>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "loadstone/export.h"
#include "loadstone/options.h"

namespace loadstone {

struct PullOptions {
  /// Globs for the paths of the files. If none, the weights that `open` would choose, with their
  /// config and tokenizer.
  std::vector<std::string> include{};
  ProgressCallback progress{};
  std::stop_token stop{};
  WarningCallback on_warning{};
  unsigned threads = 0;  ///< How many requests are in flight at most. If 0, 32.
  /// If set, the files go here and not into the cache, as ordinary files under their paths in the
  /// repository. One that is already here with other content is `ErrorCode::FileExists`.
  std::filesystem::path directory{};
};

/// Downloads from `hf://owner/name[@revision][/path]`, or from the address of that page on the Hub,
/// into huggingface_hub's cache or `options.directory`, and gives the folder or file there. Each
/// file is checked against its hash. After a failure, calling it again goes on where it stopped.
LOADSTONE_API std::filesystem::path pull(std::string_view url, const PullOptions& options = {});

}  // namespace loadstone
