#include "remote/hub/pulled_files.h"

#include <algorithm>

#include "core/messages.h"
#include "formats/sets/files_beside_components.h"
#include "formats/sets/open_components.h"
#include "formats/sets/open_path.h"
#include "formats/sets/side_files.h"
#include "loadstone/selector.h"

namespace loadstone::remote {
namespace {

/// The subfolders that a pull of `folder` takes. Each must have a config, since subfolders of bare
/// weights are mostly one model in many quantisations, of which nobody wants all.
std::vector<std::string> components_to_pull(const io::Place& folder) {
  const io::FolderListing listing = folder.list();
  if (!formats::may_mean_components(folder, listing, [](const io::Place&) { return false; }))
    return {};
  std::vector<std::string> names = formats::find_components(folder, listing, {});
  const auto has_config = [&](const std::string& name) {
    return (folder / name / formats::kConfigFile).exists();
  };
  if (!std::ranges::all_of(names, has_config)) names.clear();
  return names;
}

std::set<std::string> model_files(const HubStore& hub, const io::Place& root,
                                  const std::string& within) {
  const io::Place asked = within.empty() ? root : root / within;
  const bool is_weights =
      formats::has_weights_extension(within) || formats::set_of_index(asked.path.filename());
  if (!asked.is_folder() && !is_weights) return {within};

  if (asked.is_folder()) {
    formats::Description whole;
    whole.model_folder = asked;
    std::set<std::string> files;
    for (const std::string& name : components_to_pull(asked)) {
      whole.components.push_back({name});
      files.merge(model_files(hub, root, Path(within) / name));
    }
    if (!files.empty()) {
      for (const auto& name : formats::find_files_beside_components(whole, {}).names) {
        if (formats::is_side_file(name.filename())) files.insert(within / name);
      }
      return files;
    }
  }
  if (asked.is_folder() && formats::find_sets(hub.list(asked.path).files).empty()) {
    fail(ErrorCode::FileNotFound,
         "{}: it has no weights of its own; pull one of its folders, or include '*' for "
         "everything",
         asked.path.text());
  }
  const OpenOptions defaults;
  const formats::Description model = formats::PathOpener(defaults).open(asked).description;
  std::set<std::string> files = hub.files_opened();
  for (const auto& name :
       formats::find_side_files(model.model_folder, model.set_name, {}, {}).names) {
    files.insert((model.model_folder.path / name).lexically_relative(root.path));
  }
  return files;
}

std::set<std::string> matching_files(const HubStore& hub, const io::Place& root,
                                     const std::string& within,
                                     const std::vector<std::string>& globs) {
  const auto listing = hub.revision().listed();
  const std::string prefix = within.empty() ? "" : (Path(within) / "").text();
  std::set<std::string> files;
  for (const std::string& glob : globs) {
    const Selector matches(glob);
    bool has_match = false;
    for (const std::string& file : listing->files) {
      if (!file.starts_with(prefix) || !matches({file.substr(prefix.size())})) continue;
      files.insert(file);
      has_match = true;
    }
    if (!has_match)
      fail(ErrorCode::FileNotFound, "{}: no file matches {}", root.path.text(),
           in_quotes(prefix + glob));
  }
  return files;
}

}  // namespace

std::set<std::string> files_to_pull(const HubStore& hub, const io::Place& root,
                                    const std::string& asked,
                                    const std::vector<std::string>& include) {
  std::set<std::string> files =
      include.empty() ? model_files(hub, root, asked) : matching_files(hub, root, asked, include);
  for (const std::string& file : files)
    formats::checked_relative_path(root.path.text(), "the file", file);
  return files;
}

}  // namespace loadstone::remote
