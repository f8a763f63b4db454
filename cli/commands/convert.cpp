#include "loadstone/convert.h"

#include "commands/commands.h"
#include "loadstone/average.h"
#include "terminal/console.h"
#include "terminal/interrupt.h"
#include "terminal/listing.h"
#include "terminal/progress_bar.h"
#include "terminal/quantization_summary.h"
#include "terminal/text.h"

namespace loadstone::cli {
namespace {

/// Until the first report of progress there is no file to clean up, so a signal may kill the
/// program at once, whatever it waits for. From then on a signal stops the conversion first.
ConvertResult run_interruptibly(ConvertOptions options,
                                const std::function<ConvertResult(const ConvertOptions&)>& job) {
  SignalWatch watch;
  options.on_warning = show_warning;
  options.progress = [&, bar = progress_bar("converting")](const Progress& progress) {
    watch.defer_signals();
    SignalWatch::check();
    if (bar) bar(progress);
  };
  return job(options);
}

int report(const ConvertResult& result, bool dry_run) {
  if (dry_run && !result.tensors.empty()) {
    folded_table(result.tensors).write();
    write("\n");
  }
  write_line("{} {}:", dry_run ? "would write" : "wrote", totals_text(result.tensors));
  for (const std::filesystem::path& file : result.files)
    write_line("  {}", escaped(detail::to_utf8(file)));
  if (!result.deleted.empty()) write_line("{}:", dry_run ? "would delete" : "deleted");
  for (const std::filesystem::path& file : result.deleted)
    write_line("  {}", escaped(detail::to_utf8(file)));
  if (result.quantization) write_summary(*result.quantization);
  if (!result.note.empty()) write_line("{}", result.note);
  return kSuccess;
}

}  // namespace

int run(const Convert& command) {
  const auto job = [&](const ConvertOptions& options) {
    return convert(command.source, detail::path_from_utf8(command.destination), options);
  };
  return report(run_interruptibly(command.options, job), command.options.dry_run);
}

int run(const Average& command) {
  const auto job = [&](const ConvertOptions& options) {
    return convert_average({command.sources.begin(), command.sources.end()}, command.weights,
                           detail::path_from_utf8(command.destination), options);
  };
  return report(run_interruptibly(command.options, job), command.options.dry_run);
}

}  // namespace loadstone::cli
