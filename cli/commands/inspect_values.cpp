#include <fmt/format.h>

#include "commands/inspect.h"
#include "terminal/console.h"
#include "terminal/progress_bar.h"
#include "values/sha256.h"

namespace loadstone::cli {
namespace {

/// Reads the tensors for `--hash` alone, which needs no statistics.
void read_chunks(const Checkpoint& checkpoint, const StatisticsOptions& options) {
  const auto is_known = [](const TensorInfo& info) { return info.dtype != DType::Unknown; };
  bool are_all_known = true;
  for (const TensorInfo& info : checkpoint.infos()) {
    if (is_known(info)) continue;
    are_all_known = false;
    report_warning(fmt::format("tensors of the unknown dtype {} are not read", info.dtype_name()));
  }
  // A view is a second index, which is large for a million tensors.
  const Checkpoint known = are_all_known ? checkpoint : checkpoint.filter(is_known);
  for (const Chunk& chunk : known.chunks({.progress = options.progress})) options.on_chunk(chunk);
}

}  // namespace

Findings examine(const Inspect& command, const Checkpoint& checkpoint) {
  Findings findings;
  if (!command.hash && !command.stats) return findings;
  Sha256 hash;
  StatisticsOptions options{.progress = progress_bar("reading"), .on_warning = show_warning};
  if (command.hash) {
    findings.sha256.resize(checkpoint.size());
    options.on_chunk = [&](const Chunk& chunk) {
      hash.add(chunk.bytes);
      if (!chunk.is_last()) return;
      const auto index = &checkpoint.info(chunk.info->name) - checkpoint.infos().data();
      findings.sha256[index] = hash.finish();
    };
  }
  if (command.stats) {
    findings.statistics = statistics(checkpoint, options);
  } else {
    read_chunks(checkpoint, options);
  }
  return findings;
}

}  // namespace loadstone::cli
