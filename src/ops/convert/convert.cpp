#include "loadstone/convert.h"

#include <algorithm>
#include <set>
#include <utility>

#include "core/messages.h"
#include "core/stop.h"
#include "io/file_sink.h"
#include "io/wait_notices.h"
#include "loadstone/save.h"
#include "models/model.h"
#include "ops/convert/metadata_edits.h"
#include "ops/convert/names.h"
#include "ops/convert/steps.h"
#include "ops/convert/target.h"
#include "schemes/scheme.h"

namespace loadstone {
namespace ops {
namespace {

/// Refuses the options that are wrong whatever the source holds.
void check_convert_usage(const std::filesystem::path& destination, const ConvertOptions& options) {
  const auto require = [](bool holds, const char* message) {
    if (!holds) throw Error(ErrorCode::InvalidArgument, message);
  };
  const bool encodes_or_decodes = options.dequantize || options.quantize;
  require(destination != "-", "convert cannot write to standard output; give a path");
  require(!(options.dequantize && options.quantize), "--quantize excludes --dequantize");
  require(options.keep.empty() || encodes_or_decodes || options.dtype,
          "--keep needs --dtype, --quantize or --dequantize");
  require(std::ranges::none_of(options.rename, &std::string::empty, &RenameRule::pattern),
          "a pattern of --rename is empty");
  check_metadata_usage(options);
  if (options.group_size == 0) return;
  require(encodes_or_decodes, "--group-size needs --quantize or --dequantize");
  std::set<std::int64_t> sizes;
  for (const schemes::Scheme& scheme : schemes::all_schemes()) {
    sizes.insert(scheme.group_sizes.begin(), scheme.group_sizes.end());
  }
  if (sizes.contains(options.group_size)) return;
  std::vector<std::string> choices(sizes.size());
  std::ranges::transform(sizes, choices.begin(), grouped);
  fail(ErrorCode::InvalidArgument, "--group-size is {}, not {}", alternatives(choices),
       options.group_size);
}

/// Writes the view unless this is a dry run, and gives the files that this writes and deletes.
ConvertResult write_converted(const Checkpoint& view, const std::filesystem::path& destination,
                              const ConvertOptions& options, JobWarnings& warnings) {
  Writer writer(destination, view,
                {.metadata = edited_metadata(view.metadata(), resolve_target(destination, options),
                                             options, warnings),
                 .format = options.to,
                 .max_shard_size = options.max_shard_size,
                 .sync = options.sync,
                 .overwrite = options.force,
                 .threads = options.threads,
                 .progress = options.progress,
                 .stop = options.stop,
                 .on_warning = [&](const Warning& warning) { warnings.report(warning); },
                 .compress = options.compress});
  ConvertResult result{.files = writer.files(), .deleted = writer.deleted_files()};
  Progress start;
  for (const TensorInfo& info : view.infos()) start.total += info.bytes;
  if (options.dry_run) {
    io::require_writable(result.files.front().parent_path(), options.compress ? 0 : start.total);
    std::ranges::for_each(result.files, io::require_removable);
    std::ranges::for_each(result.deleted, io::require_removable);
    return result;
  }
  if (options.progress) options.progress(start);
  writer.write(view);
  writer.commit();
  return result;
}

ConvertedView plan_conversion(const Input& source, const std::filesystem::path& destination,
                              const ConvertOptions& options, JobWarnings& warnings) {
  const Checkpoint opened =
      open(source, {.format = options.format, .limits = options.limits, .stop = options.stop});
  warnings.report_all_of(opened);
  const Checkpoint picked =
      pick_tensors(options.architecture ? models::as_family(opened, *options.architecture) : opened,
                   options, warnings);
  const ConvertTarget target = resolve_target(destination, options);
  ConvertedView converted = apply_steps(picked, target, options, warnings);
  require_target_holds(target, converted.view, options);
  check_leftover_files(target, converted.view, options, warnings);
  warnings.report_all_of(converted.view);
  return converted;
}

}  // namespace
}  // namespace ops

ConvertResult convert(const Input& source, const std::filesystem::path& destination,
                      const ConvertOptions& options) {
  ops::check_convert_usage(destination, options);
  const StopScope scope(options.stop);  // The config and the tokenizer may come from a server.
  const io::WaitScope waits(options.on_warning);
  ops::JobWarnings warnings(options.on_warning);
  auto [view, note] = ops::plan_conversion(source, destination, options, warnings);
  ConvertResult result = ops::write_converted(view, destination, options, warnings);
  result.note = std::move(note);
  result.tensors.assign(view.infos().begin(), view.infos().end());
  for (TensorInfo& info : result.tensors) info.location.reset();
  return result;
}

}  // namespace loadstone
