#include "formats/sets/leftovers.h"

#include <algorithm>
#include <iterator>
#include <set>

#include "core/messages.h"
#include "formats/sets/choose.h"
#include "formats/sets/names.h"
#include "formats/sets/side_files.h"
#include "io/folder.h"

namespace loadstone::formats {

std::vector<Warning> leftover_side_files(const Path& folder, std::span<const Path> written) {
  std::vector<Warning> warnings;
  if (!io::is_folder(folder)) return warnings;
  std::vector<Path> found;
  const io::FolderListing listing = io::list_folder(folder);
  for (const std::string& name : listing.files) {
    if (is_read_by_loaders(name)) found.push_back(folder / name);
  }
  for (const std::string& inner : listing.folders) {
    if (!is_side_folder(inner)) continue;
    for (const std::string& name : io::list_folder(folder / inner).files) {
      if (is_read_by_loaders(name)) found.push_back(folder / inner / name);
    }
  }
  for (const Path& path : found) {
    if (std::ranges::count(written, path) != 0) continue;
    warnings.push_back(
        {WarningCode::Ignored, path.text() + " stays, though it did not come with these weights"});
  }
  return warnings;
}

std::vector<Warning> leftover_weights(const Path& folder, const std::string& set,
                                      std::span<const Path> written) {
  std::vector<Warning> warnings;
  if (!is_standard_set_name(set)) return warnings;
  for (const std::string_view preferred : standard_set_names()) {
    if (preferred == set) break;
    // PEFT looks only for an adapter, and the loaders of models never for one.
    if (preferred.starts_with("adapter") != set.starts_with("adapter")) continue;
    for (const std::string& name : {std::string(preferred), index_name(preferred)}) {
      const Path path = folder / name;
      if (!io::entry_exists(path) || std::ranges::count(written, path) != 0) continue;
      warnings.push_back(
          {WarningCode::Ignored,
           path.text() + " stays, and loaders will open it in place of the new weights"});
    }
  }
  return warnings;
}

std::vector<Warning> leftovers_beside_components(const Path& folder,
                                                 std::span<const Path> written) {
  std::vector<Warning> warnings;
  if (!io::is_folder(folder)) return warnings;
  for (const WeightSet& set : find_sets(io::list_folder(folder).files)) {
    warnings.push_back(
        {WarningCode::Ignored, (folder / set.files.front()).text() +
                                   " stays, and may be opened in place of the new weights"});
  }
  std::set<Path> plain_folders;
  for (const Path& path : written) plain_folders.insert(path.parent_path());
  for (const Path& path : written) {
    if (has_weights_extension(path.filename())) plain_folders.erase(path.parent_path());
  }
  for (const Path& each : plain_folders) {
    std::ranges::move(leftover_side_files(each, written), std::back_inserter(warnings));
  }
  return warnings;
}

}  // namespace loadstone::formats
