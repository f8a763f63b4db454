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
};

/// Downloads from `hf://owner/name[@revision][/path]` into huggingface_hub's cache, and gives the
/// folder or file there. Each file is checked against its hash. After a failure, calling it again
/// goes on from where it stopped.
LOADSTONE_API std::filesystem::path pull(std::string_view url, const PullOptions& options = {});

}  // namespace loadstone
