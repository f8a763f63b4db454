#include <utility>

#include "io/wait_notices.h"
#include "loadstone/values.h"
#include "ops/job_warnings.h"
#include "ops/values/piece_reader.h"
#include "ops/values/running_statistics.h"

namespace loadstone {

std::vector<std::optional<Statistics>> statistics(const Checkpoint& checkpoint,
                                                  const StatisticsOptions& options) {
  const auto is_read = [](const TensorInfo& info) { return info.dtype != DType::Unknown; };
  const io::WaitScope waits(options.on_warning);
  ops::JobWarnings warnings(options.on_warning);
  ops::PieceReader reader(checkpoint, ops::names_where(checkpoint, is_read),
                          {options.threads, options.progress, options.stop, options.on_chunk});
  std::vector<std::optional<Statistics>> all;
  all.reserve(checkpoint.size());
  for (const TensorInfo& info : checkpoint.infos()) {
    if (!is_read(info)) {
      warnings.warn("tensors of the unknown dtype {} are not read", info.dtype_name());
      all.emplace_back();
      continue;
    }
    ops::RunningStatistics running;
    while (const std::optional<Tensor> piece = reader.next(info))
      running.add(reader.widened(*piece));
    all.emplace_back(running.result());
  }
  reader.finish();
  return all;
}

}  // namespace loadstone
