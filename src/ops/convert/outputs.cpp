#include "ops/convert/outputs.h"

#include <algorithm>
#include <set>
#include <span>

#include "core/messages.h"
#include "io/file_sink.h"
#include "io/folder.h"
#include "loadstone/save.h"
#include "ops/convert/metadata_edits.h"
#include "ops/convert/quantization_report.h"

namespace loadstone::ops {
namespace {

std::uint64_t bytes_of_view(const Checkpoint& view) {
  std::uint64_t total = 0;
  for (const TensorInfo& info : view.infos()) total += info.bytes;
  return total;
}

/// The options for one of the writers. `before.done` of the job's bytes precede that writer's.
SaveOptions writer_options(const ConvertOptions& options, Progress before, JobWarnings& warnings) {
  SaveOptions save{.format = options.to,
                   .sync = options.sync,
                   .overwrite = options.force,
                   .threads = options.threads,
                   .stop = options.stop,
                   .on_warning = [&](const Warning& warning) { warnings.report(warning); },
                   .compress = options.compress};
  if (options.progress) {
    save.progress = [&options, before](const Progress& own) {
      options.progress({before.done + own.done, before.total});
    };
  }
  return save;
}

/// Puts the tower's file in place first, and takes it back if the model's then fails.
/// The file that it replaces is kept under a second name until then, where there are hard links.
void commit_both(Writer& tower, Writer& model) {
  const Path file = io::absolute_path(tower.files().front());
  const Path old = file.parent_path() / (".loadstone-old-" + io::unique_suffix());
  const bool existed = io::entry_exists(file);
  const bool keeps_old = existed && io::try_link(file, old);
  bool is_tower_in_place = false;
  try {
    tower.commit();
    is_tower_in_place = true;
    model.commit();
  } catch (...) {
    if (is_tower_in_place && keeps_old) io::move_file(old, file, true);
    if (is_tower_in_place && !existed) io::discard_tree(file);
    if (keeps_old) io::discard_tree(old);
    throw;
  }
  if (keeps_old) io::discard_tree(old);
}

/// Adds the files of the tower's writer to those of the model's.
void add_tower_files(const Writer& tower, ConvertResult& result) {
  const Path file = tower.files().front();
  const auto is_tower = [&](const Path& each) { return is_same_entry(each, file); };
  if (std::ranges::any_of(result.files, is_tower) ||
      std::ranges::any_of(result.deleted, is_tower)) {
    fail(ErrorCode::InvalidArgument, "--mmproj {}: that is the name of a shard of the text model",
         file.text());
  }
  result.files.push_back(tower.files().front());
  std::ranges::copy(tower.deleted(), std::back_inserter(result.deleted));
}

/// Components and side folders have folders of their own, which may exist with other permissions.
void require_other_folders_writable(std::span<const std::filesystem::path> files,
                                    const Path& checked) {
  std::set<Path> seen{checked};
  for (const Path file : files) {
    if (seen.insert(file.parent_path()).second) io::require_writable(file.parent_path(), 0);
  }
}

}  // namespace

ConvertResult write_converted(const TextAndTower& views, const Path& destination,
                              const ConvertOptions& options, JobWarnings& warnings) {
  const Checkpoint& view = views.text.view;
  const std::uint64_t tower_bytes = views.tower ? bytes_of_view(*views.tower) : 0;
  const std::uint64_t total = tower_bytes + bytes_of_view(view);
  SaveOptions save = writer_options(options, {tower_bytes, total}, warnings);
  save.max_shard_size = options.max_shard_size;
  save.metadata =
      edited_metadata(view.metadata(), resolve_target(destination, options), options, warnings);
  Writer model(destination.text(), view, save);
  ConvertResult result{.files = model.files(), .deleted = model.deleted()};
  const Path folder = Path(result.files.front()).parent_path();
  std::optional<Writer> tower;
  if (views.tower) {
    tower.emplace(*options.mmproj, *views.tower, writer_options(options, {0, total}, warnings));
    add_tower_files(*tower, result);
  }

  // The sample is read before the first report of progress, and before the source may be replaced.
  if (quantizes(options)) {
    result.quantization = report_quantization(view, views.text.plan, options);
  }
  if (options.dry_run) {
    const Path tower_folder = tower ? Path(result.files.back()).parent_path() : folder;
    const bool is_apart = tower && !io::is_same_folder(folder, tower_folder);
    if (is_apart) io::require_writable(tower_folder, tower_bytes);
    io::require_writable(folder, options.compress ? 0 : total - (is_apart ? tower_bytes : 0));
    require_other_folders_writable(result.files, folder);
    std::ranges::for_each(result.files, io::require_removable);
    std::ranges::for_each(result.deleted, io::require_removable);
    return result;
  }
  if (options.progress) options.progress({0, total});
  if (!tower) {
    model.write(view);
    model.commit();
    return result;
  }
  io::require_writable(folder, 0);  // Otherwise this would show only after the tower's work.
  tower->write(*views.tower);
  model.write(view);
  commit_both(*tower, model);
  return result;
}

}  // namespace loadstone::ops
