#include "formats/sets/replaced_files.h"

#include <algorithm>

#include "formats/sets/choose.h"
#include "formats/sets/names.h"
#include "formats/sets/shard_index.h"
#include "io/file.h"
#include "io/folder.h"

namespace loadstone::formats {
namespace {

/// Only files of weights beside the index count: an index must not get anything else removed.
std::vector<std::string> shards_beside(const std::filesystem::path& index_path) {
  std::vector<std::string> shards;
  try {
    shards = read_shard_index(io::File(index_path), {}, {}).shards;
  } catch (const Error&) {
    return {};  // A broken index names nothing.
  }
  std::erase_if(shards, [&](const std::string& shard) {
    return shard.find('/') != std::string::npos || !has_weights_extension(shard) ||
           !io::entry_exists(index_path.parent_path() / shard);
  });
  return shards;
}

}  // namespace

std::vector<std::string> numbered_shards(const std::filesystem::path& folder,
                                         const std::string& set) {
  std::vector<std::string> files;
  for (const WeightSet& found : find_sets(io::list_folder(folder).files)) {
    if (found.name != set || found.kind != WeightSet::Kind::Numbered) continue;
    files.insert(files.end(), found.files.begin(), found.files.end());
  }
  return files;
}

std::vector<std::string> replaced_files(const std::filesystem::path& folder,
                                        const std::string& set) {
  const std::string index = index_name(set);
  const bool has_index = io::entry_exists(folder / index);
  const bool has_single = io::entry_exists(folder / set);
  std::vector<std::string> files;
  if (has_index) files = shards_beside(folder / index);

  // Listing the folder for every name would make saving many small files quadratic.
  const bool may_be_numbered = has_index || (!has_single && is_standard_set_name(set));
  if (files.empty() && may_be_numbered && io::is_folder(folder)) {
    files = numbered_shards(folder, set);
  }
  if (has_single) files.insert(files.begin(), set);
  if (has_index) files.push_back(index);
  return files;
}

}  // namespace loadstone::formats
