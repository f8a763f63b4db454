#include "loadstone/convert.h"

#include <fmt/format.h>

#include <chrono>

#include "commands/commands.h"
#include "loadstone/average.h"
#include "terminal/console.h"
#include "terminal/interrupt.h"
#include "terminal/listing.h"
#include "terminal/progress_bar.h"
#include "terminal/quantization_summary.h"
#include "terminal/style.h"
#include "terminal/text.h"

namespace loadstone::cli {
namespace {

using ConvertJob = std::function<ConvertResult(const ConvertOptions&)>;

/// Until the first report of progress there is no file to clean up, so a signal may kill the
/// program at once, whatever it waits for. From then on a signal stops the conversion first.
ConvertResult run_interruptibly(ConvertOptions options, const ConvertJob& job) {
  SignalWatch watch;
  options.on_warning = show_warning;
  options.progress = [&, bar = progress_bar("converting")](const Progress& progress) {
    watch.defer_signals();
    SignalWatch::check();
    if (bar) bar(progress);
  };
  return job(options);
}

/// A terminal gets each file's size too.
void write_files(const std::vector<std::filesystem::path>& files, bool exist) {
  for (const std::filesystem::path& file : files) {
    std::error_code failure;
    const std::uintmax_t size = std::filesystem::file_size(file, failure);
    const bool shows_size = exist && is_terminal() && !failure;
    write_line("  {}{}", escaped(detail::to_utf8(file)),
               shows_size ? styled("  " + size_text(size), Style::Faint) : "");
  }
}

/// `1.19 GB -> 397 MB (33%) in 1.62 s`
void write_sizes_and_time(const ConvertResult& result, double seconds) {
  const std::uint64_t after = total_bytes(result.tensors);
  const double percent =
      100 * static_cast<double>(after) / static_cast<double>(result.source_bytes);
  write_line("{} {} -> {}{} in {}", styled("done:", Style::Good), size_text(result.source_bytes),
             size_text(after), result.source_bytes > 0 ? fmt::format(" ({:.0f}%)", percent) : "",
             duration_text(seconds));
}

int run_and_report(const ConvertOptions& options, const ConvertJob& job) {
  const auto start = std::chrono::steady_clock::now();
  const ConvertResult result = run_interruptibly(options, job);
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;

  const bool dry_run = options.dry_run;
  if (dry_run) folded_table(result.tensors).write_section();
  write_line("{} {}:", dry_run ? "would write" : "wrote", totals_text(result.tensors));
  write_files(result.files, !dry_run);
  if (!result.deleted.empty()) write_line("{}:", dry_run ? "would delete" : "deleted");
  write_files(result.deleted, false);
  if (result.quantization) write_summary(*result.quantization);
  if (!result.note.empty()) write_paragraph(result.note);
  // Scripts take the lines above for all that there is.
  if (is_terminal() && !dry_run) write_sizes_and_time(result, time.count());
  return kSuccess;
}

}  // namespace

int run(const Convert& command) {
  const auto job = [&](const ConvertOptions& options) {
    return convert(command.source, detail::path_from_utf8(command.destination), options);
  };
  return run_and_report(command.options, job);
}

int run(const Average& command) {
  const auto job = [&](const ConvertOptions& options) {
    return convert_average({command.sources.begin(), command.sources.end()}, command.weights,
                           detail::path_from_utf8(command.destination), options);
  };
  return run_and_report(command.options, job);
}

}  // namespace loadstone::cli
