#include <utility>

#include "io/wait_notices.h"
#include "loadstone/values.h"
#include "ops/job_warnings.h"
#include "ops/values/decoding.h"
#include "ops/values/piece_reader.h"
#include "ops/values/running_statistics.h"

namespace loadstone {

std::vector<std::optional<Statistics>> statistics(const Checkpoint& checkpoint,
                                                  const StatisticsOptions& options) {
  const auto is_read = [&](const TensorInfo& info) {
    return info.dtype != DType::Unknown && (options.on_chunk || is_decoded(info.dtype));
  };
  const io::WaitScope waits(options.on_warning);
  ops::JobWarnings warnings(options.on_warning);
  ops::PieceReader reader(checkpoint, ops::names_where(checkpoint, is_read),
                          {options.threads, options.progress, options.stop, options.on_chunk});
  std::vector<std::optional<Statistics>> all;
  all.reserve(checkpoint.size());
  for (const TensorInfo& info : checkpoint.infos()) {
    std::optional<ops::RunningStatistics> running;
    if (info.dtype == DType::Unknown) {
      warnings.warn("tensors of the unknown dtype {} are not read", info.dtype_name());
    } else if (!is_decoded(info.dtype)) {
      warnings.warn("{}, so it has no statistics", ops::not_decoded_text(info.dtype));
    } else {
      running.emplace();
    }
    if (is_read(info)) {
      while (const std::optional<Tensor> piece = reader.next(info)) {
        if (running) running->add(*piece);
      }
    }
    all.push_back(running ? std::optional(running->result()) : std::nullopt);
  }
  reader.finish();
  return all;
}

}  // namespace loadstone
