#include "loadstone/verify.h"

#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "core/messages.h"
#include "core/stop.h"
#include "engine/components.h"
#include "engine/copies.h"
#include "engine/steps/partitioned.h"
#include "io/wait_notices.h"
#include "loadstone/model_config.h"
#include "ops/job_warnings.h"
#include "ops/values/piece_reader.h"
#include "ops/values/running_statistics.h"

namespace loadstone {
namespace ops {
namespace {

/// A damaged config is only worth a warning, since the weights can be loaded without it.
void warn_of_damaged_config(const Checkpoint& checkpoint, JobWarnings& warnings) {
  try {
    models::detect_architecture(checkpoint);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::Cancelled) throw;
    warnings.warn("{}", error.what());
  }
}

std::uint64_t count_bad_booleans(const Tensor& piece) {
  if (piece.dtype() != DType::Bool) return 0;
  return std::ranges::count_if(std::span(piece.data(), piece.bytes()),
                               [](std::byte value) { return value > std::byte{1}; });
}

void verify_tensor(const TensorInfo& info, PieceReader& reader, VerifyResult& result) {
  if (info.dtype == DType::Unknown) {
    result.problems.push_back(
        fmt::format("tensor \"{}\" has the unknown dtype {}", info.name, info.dtype_name()));
    return;
  }
  NonFiniteCounter found;
  std::uint64_t bad_booleans = 0;
  while (const std::optional<Tensor> piece = reader.next(info)) {
    found.add(reader.widened(*piece));
    bad_booleans += count_bad_booleans(*piece);
  }
  if (bad_booleans > 0) {
    result.problems.push_back(fmt::format("tensor \"{}\" is BOOL, but has {} {} other than 0 and 1",
                                          info.name, grouped(bad_booleans),
                                          bad_booleans == 1 ? "byte" : "bytes"));
  }
  if (found.nan + found.inf > 0) result.non_finite.push_back({info.name, found.nan, found.inf});
  result.nan += found.nan;
  result.inf += found.inf;
}

/// Loading reads only the first of the ranks that hold a part, so the others' are compared here.
void verify_replicas(const engine::Catalog& catalog, const LoadOptions& options,
                     VerifyResult& result) {
  for (std::size_t i = 0; i < catalog.size(); ++i) {
    const auto* step = engine::Partitioned::behind(*catalog.step(i));
    if (step == nullptr) continue;
    const formats::Partition& partition = step->partition();
    for (std::size_t replica = 0; replica < partition.fragments.size(); ++replica) {
      const std::size_t original = partition.arrangement.originals[replica];
      if (original == replica || engine::have_same_values(catalog, step->fragment_step(original),
                                                          step->fragment_step(replica), options)) {
        continue;
      }
      result.problems.push_back(fmt::format(
          "tensor {} has replicas that differ: {} in {} and in {}", in_quotes(catalog.info(i).name),
          formats::box_text(partition.fragments[replica].box),
          partition.fragments[original].layout.source->name(),
          partition.fragments[replica].layout.source->name()));
      break;
    }
  }
}

}  // namespace
}  // namespace ops

VerifyResult verify(const Input& source, const VerifyOptions& options) {
  const StopScope scope(options.stop);  // The config may come from a server.
  const io::WaitScope waits(options.on_warning);
  const Checkpoint checkpoint = open(source, {.format = options.format,
                                              .limits = options.limits,
                                              .verify_checksums = true,
                                              .stop = options.stop});
  VerifyResult result{.tensor_count = checkpoint.size()};
  ops::JobWarnings warnings(options.on_warning);
  for (const Warning& warning : checkpoint.warnings()) {
    if (warning.code == WarningCode::Nonstandard) {
      result.problems.push_back(warning.message);
    } else {
      warnings.report(warning);
    }
  }
  ops::warn_of_damaged_config(checkpoint, warnings);
  if (engine::consists_of_components(checkpoint)) {
    for (const Checkpoint& component : engine::split_components(checkpoint)) {
      ops::warn_of_damaged_config(component, warnings);
    }
  }

  const auto is_known = [](const TensorInfo& info) { return info.dtype != DType::Unknown; };
  ops::PieceReader reader(checkpoint, ops::names_where(checkpoint, is_known),
                          {options.threads, options.progress, options.stop});
  for (const TensorInfo& info : checkpoint.infos()) {
    ops::verify_tensor(info, reader, result);
    result.bytes += info.bytes;
  }
  reader.finish();
  ops::verify_replicas(engine::Catalog::of(checkpoint),
                       {.threads = options.threads, .stop = options.stop}, result);
  result.ok = result.problems.empty();
  return result;
}

}  // namespace loadstone
