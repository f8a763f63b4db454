#include "formats/sets/files_beside_components.h"

#include <algorithm>

#include "core/messages.h"
#include "core/stop.h"
#include "formats/sets/names.h"
#include "io/folder.h"

namespace loadstone::formats {
namespace {

bool belongs_to_weights(const std::string& file) {
  return has_weights_extension(file) || set_of_index(file);
}

/// The files under a subfolder of `whole`'s folder, at any depth. Nothing if weights are among
/// them.
std::optional<std::vector<Path>> files_of_plain_folder(const Description& whole,
                                                       const std::string& subfolder,
                                                       const Path& to) {
  std::vector<Path> files;
  std::vector<Path> folders{subfolder};
  for (std::size_t next = 0; next < folders.size(); ++next) {
    check_stop();
    const Path folder = folders[next];
    const io::Place place = whole.model_folder / folder;
    if (!to.empty() && io::is_same_folder(place.path, to)) continue;
    const io::FolderListing listing = place.list();
    for (const std::string& name : listing.files) {
      if (is_hidden_entry(name)) continue;
      if (belongs_to_weights(name)) return std::nullopt;
      files.push_back(folder / name);
    }
    for (const std::string& name : listing.folders) {
      if (!is_hidden_entry(name)) folders.push_back(folder / name);
    }
    // Links that lead in a circle would otherwise never end.
    check_limit((whole.model_folder / subfolder).path.text(), "the number of files",
                files.size() + folders.size(), whole.limits.files, "files");
  }
  return files;
}

}  // namespace

SideFiles find_files_beside_components(const Description& whole, const Path& to) {
  const io::Place& from = whole.model_folder;
  SideFiles files{from, {}, whole.made_files};
  for (const auto& [name, content] : files.made) files.names.emplace_back(name);
  if (from.empty() || (!to.empty() && io::is_same_folder(from.path, to))) return files;
  const io::FolderListing listing = from.list();
  for (const std::string& name : listing.files) {
    if (is_hidden_entry(name)) continue;
    belongs_to_weights(name) ? files.left_out.push_back(name) : files.carry(name);
  }
  for (const std::string& name : listing.folders) {
    if (is_hidden_entry(name) ||
        std::ranges::binary_search(whole.components, name, {}, &Component::name)) {
      continue;
    }
    if (const auto inside = files_of_plain_folder(whole, name, to)) {
      for (const Path& file : *inside) files.carry(file);
    } else {
      files.left_out.push_back(name);
    }
  }
  return files;
}

}  // namespace loadstone::formats
