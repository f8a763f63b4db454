#include <fmt/format.h>

#include <filesystem>
#include <utility>

#include "commands/commands.h"
#include "commands/convert_steps.h"
#include "commands/open_source.h"
#include "flag_values.h"
#include "loadstone/save.h"
#include "terminal/console.h"
#include "terminal/interrupt.h"
#include "terminal/listing.h"
#include "terminal/progress_bar.h"
#include "terminal/text.h"

namespace loadstone::cli {
namespace {

void check_usage(const Convert& command) {
  const auto require = [](bool holds, const char* message) {
    if (!holds) throw Error(ErrorCode::InvalidArgument, message);
  };
  const bool codes = command.dequantize || command.quantize;
  require(command.destination != "-", "convert cannot write to standard output; give a path");
  require(command.keep.empty() || codes || command.dtype,
          "--keep needs --dtype, --quantize or --dequantize");
  require(command.group_size == 0 || codes, "--group-size needs --quantize or --dequantize");
}

/// Nothing if the flags change nothing, which leaves the metadata to the library.
std::optional<Metadata> edited_metadata(const Metadata& original, const Convert& command) {
  Metadata metadata = original;
  for (const std::string& key : command.drop_metadata) {
    if (!original.contains(key)) {
      report_warning(fmt::format("--drop-metadata \"{}\" matches no key", key));
    }
    metadata.erase(key);
  }
  for (const auto& [key, text] : command.metadata) {
    MetadataValue& value = metadata[key];  // A new one is text.
    value = parse_metadata(key, text, value);
  }
  return metadata == original ? std::nullopt : std::optional(std::move(metadata));
}

}  // namespace

int run(const Convert& command) {
  check_usage(command);
  const Converted converted = convert(open_source(command.source, command.open), command);
  const Checkpoint& view = converted.view;
  for (const Warning& warning : view.warnings()) report_warning(warning.message);
  SaveOptions options{
      .metadata = edited_metadata(view.metadata(), command),
      .format = command.destination_format,
      .max_shard_size = command.max_shard_size,
      .sync = !command.no_sync,
      .overwrite = command.force,
      .progress = progress_bar("converting"),
      .on_warning = [](const Warning& warning) { report_warning(warning.message); },
      .compress = command.compress,
  };

  std::vector<std::filesystem::path> files;
  run_interruptibly([&](std::stop_token stop) {
    options.stop = std::move(stop);
    Writer writer(command.destination, view, options);
    files = writer.files();
    if (command.dry_run) return;
    writer.write(view);
    writer.commit();
  });

  if (command.dry_run && view.size() > 0) {
    folded_table(view.infos()).write();
    write("\n");
  }
  write_line("{} {}:", command.dry_run ? "would write" : "wrote", totals_text(view.infos()));
  for (const std::filesystem::path& file : files) write_line("  {}", escaped(file.string()));
  if (!converted.note.empty()) write_line("{}", converted.note);
  return kSuccess;
}

}  // namespace loadstone::cli
