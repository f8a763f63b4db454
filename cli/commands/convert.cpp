#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include "commands/commands.h"
#include "commands/open_source.h"
#include "fail.h"
#include "flag_values.h"
#include "loadstone/save.h"
#include "terminal/console.h"
#include "terminal/interrupt.h"
#include "terminal/listing.h"
#include "terminal/progress_bar.h"
#include "terminal/text.h"

namespace loadstone::cli {
namespace {

/// The first parts of the names, as a hint for `--root`.
std::string top_keys(const Checkpoint& checkpoint) {
  std::set<std::string> keys;
  for (const TensorInfo& info : checkpoint.infos()) {
    keys.insert(info.name.substr(0, info.name.find('.')));
  }
  return shortened(fmt::to_string(fmt::join(keys, ", ")));
}

Checkpoint subtree(const Checkpoint& checkpoint, const std::string& root) {
  const std::string prefix = root.ends_with('.') ? root : root + '.';
  Checkpoint inside = checkpoint.rename([prefix](const std::string& name) {
    return name.starts_with(prefix) ? std::optional(name.substr(prefix.size())) : std::nullopt;
  });
  if (inside.size() == 0) {
    fail(ErrorCode::TensorNotFound, "--root \"{}\" holds no tensor; the top-level keys are: {}",
         root, top_keys(checkpoint));
  }
  return inside;
}

/// Warns of each glob that matches nothing, since that is usually a typing mistake.
Selector selector(std::string_view flag, const std::vector<std::string>& globs,
                  const Checkpoint& checkpoint) {
  for (const std::string& glob : globs) {
    if (std::ranges::none_of(checkpoint.infos(), Selector(glob))) {
      report_warning(fmt::format("{} \"{}\" matches no tensor", flag, glob));
    }
  }
  return globs;
}

Checkpoint filtered(const Checkpoint& all, const Convert& command) {
  Checkpoint view = all;
  if (!command.include.empty()) view = view.filter(selector("--include", command.include, all));
  if (!command.exclude.empty()) view = view.filter(!selector("--exclude", command.exclude, all));
  if (view.size() == 0 && (all.size() > 0 || !command.include.empty())) {
    fail(ErrorCode::TensorNotFound, "--include and --exclude leave none of the {}",
         counted(all.size(), "tensor"));
  }
  return view;
}

Checkpoint renamed(const Checkpoint& checkpoint, const RenameRule& rule) {
  Checkpoint view = checkpoint.rename(std::vector{rule});
  if (std::ranges::equal(view.infos(), checkpoint.infos(), {}, &TensorInfo::name,
                         &TensorInfo::name)) {
    report_warning(
        fmt::format("--rename \"{}={}\" changes no name", rule.pattern, rule.replacement));
  }
  return view;
}

Checkpoint transformed(Checkpoint view, const Convert& command) {
  if (command.root) view = subtree(view, *command.root);
  view = filtered(view, command);
  if (command.dtype && command.keep.empty()) {
    view = view.cast(*command.dtype);
  } else if (command.dtype) {
    view = view.cast(*command.dtype, !selector("--keep", command.keep, view));
  }
  for (const RenameRule& rule : command.rename) view = renamed(view, rule);
  return view;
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
  if (command.destination == "-") {
    throw Error(ErrorCode::InvalidArgument, "convert cannot write to standard output; give a path");
  }
  const Checkpoint view = transformed(open_source(command.source, command.open), command);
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
  return kSuccess;
}

}  // namespace loadstone::cli
