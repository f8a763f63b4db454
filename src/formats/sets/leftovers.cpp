#include "formats/sets/leftovers.h"

#include <algorithm>

#include "core/messages.h"
#include "formats/sets/choose.h"
#include "formats/sets/names.h"
#include "formats/sets/side_files.h"
#include "io/folder.h"

namespace loadstone::formats {

std::vector<Warning> leftover_side_files(const std::filesystem::path& folder,
                                         std::span<const std::filesystem::path> written) {
  std::vector<Warning> warnings;
  if (!io::is_folder(folder)) return warnings;
  std::vector<std::filesystem::path> found;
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
  for (const std::filesystem::path& path : found) {
    if (std::ranges::count(written, path) != 0) continue;
    warnings.push_back({WarningCode::Ignored,
                        path.native() + " stays, though it did not come with these weights"});
  }
  return warnings;
}

std::vector<Warning> leftover_weights(const std::filesystem::path& folder, const std::string& set,
                                      std::span<const std::filesystem::path> written) {
  std::vector<Warning> warnings;
  if (!is_standard_set_name(set)) return warnings;
  for (const std::string_view preferred : standard_set_names()) {
    if (preferred == set) break;
    // PEFT looks only for an adapter, and the loaders of models never for one.
    if (preferred.starts_with("adapter") != set.starts_with("adapter")) continue;
    for (const std::string& name : {std::string(preferred), index_name(preferred)}) {
      const std::filesystem::path path = folder / name;
      if (!io::entry_exists(path) || std::ranges::count(written, path) != 0) continue;
      warnings.push_back(
          {WarningCode::Ignored,
           path.native() + " stays, and loaders will open it in place of the new weights"});
    }
  }
  return warnings;
}

}  // namespace loadstone::formats
