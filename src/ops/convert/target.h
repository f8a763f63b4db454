#pragma once

#include <cstdint>
#include <string_view>

#include "io/path.h"
#include "loadstone/convert.h"
#include "ops/job_warnings.h"

// What `convert` writes to, and the checks that depend on that.

namespace loadstone::ops {

struct ConvertTarget {
  enum class Kind : std::uint8_t { Gguf, ModelFolder, OtherFile };

  Path path;
  Kind kind = Kind::OtherFile;
  std::string_view format;
};

/// Throws for a destination that nothing can be saved to.
ConvertTarget resolve_target(const Path& destination, const ConvertOptions& options);

/// Throws, naming the option that helps, for a quantised weight that the target cannot hold.
void require_target_holds(const ConvertTarget& target, const Checkpoint& view,
                          const ConvertOptions& options);

/// Looks in a destination folder for files that would stay there and change what the new weights
/// mean. An adapter is an error; a foreign config, or weights that loaders prefer, cause a warning.
void check_leftover_files(const ConvertTarget& target, const Checkpoint& view,
                          const ConvertOptions& options, JobWarnings& warnings);

}  // namespace loadstone::ops
