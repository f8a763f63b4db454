#include "ops/convert/side_weights.h"

#include <algorithm>

#include "core/messages.h"
#include "engine/components.h"
#include "formats/sets/names.h"
#include "formats/sets/side_files.h"
#include "loadstone/open.h"
#include "loadstone/save.h"
#include "ops/open_places.h"

namespace loadstone::ops {
namespace {

std::string prefix_of_side_file(const Path& name) { return name.parent_path().text() + '.'; }

}  // namespace

SideWeights open_side_weights(const Checkpoint& view, const ConvertOptions& options) {
  const formats::Description& description = engine::Catalog::of(view).origin().description;
  const OpenOptions opening{.limits = options.limits, .stop = options.stop};
  SideWeights files;
  for (const auto& [name, content] : description.made_files) {
    if (!formats::has_weights_extension(name)) continue;
    const auto bytes = std::as_bytes(std::span(content));
    files.emplace(name, open(std::vector(bytes.begin(), bytes.end()), opening));
  }
  const io::Place& from = description.model_folder;
  if (from.empty()) return files;
  for (const std::string& folder : from.list().folders) {
    if (!formats::is_side_folder(folder)) continue;
    for (const std::string& name : (from / folder).list().files) {
      const io::Place file = from / folder / name;
      if (name.starts_with('.') || !formats::has_weights_extension(name) || !file.is_readable()) {
        continue;
      }
      files.emplace(Path(folder) / name, open_places({&file, 1}, opening));
    }
  }
  return files;
}

Checkpoint with_side_weights_cast(const Checkpoint& view, const SideWeights& files, DType dtype,
                                  const Selector& keep, const ConvertOptions& options,
                                  JobWarnings& warnings) {
  const engine::Catalog& catalog = engine::Catalog::of(view);
  if (files.empty()) return view;
  formats::Description description = catalog.origin().description;
  for (const auto& [name, stored] : files) {
    const Checkpoint cast =
        stored.cast(dtype, !engine::under_prefix(prefix_of_side_file(name), keep));
    warnings.report_all_of(cast);
    if (std::ranges::equal(cast.infos(), stored.infos(), {}, &TensorInfo::dtype,
                           &TensorInfo::dtype)) {
      continue;
    }
    if (formats::format_named(stored.format()).make_encoder == nullptr) {
      warnings.warn("{}: it is copied as it is, since this version cannot write {} files",
                    stored.name(), stored.format());
      continue;
    }
    const SaveOptions saving{
        .format = stored.format(), .threads = options.threads, .stop = options.stop};
    try {
      std::vector<std::byte> never_written;
      const Writer checked_before_any_write(never_written, cast, saving);
    } catch (const Error& error) {
      fail_at(stored.name(), error);
    }
    description.streamed_files[name] = [cast, saving](const std::shared_ptr<Sink>& sink) {
      save(sink, cast, saving);
    };
  }
  return catalog.view(std::move(description), catalog.entries());
}

bool picks_side_weight(const Selector& which, const SideWeights& files) {
  return std::ranges::any_of(files, [&](const auto& file) {
    return std::ranges::any_of(file.second.infos(),
                               engine::under_prefix(prefix_of_side_file(file.first), which));
  });
}

}  // namespace loadstone::ops
