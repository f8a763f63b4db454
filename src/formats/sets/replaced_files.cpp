#include "formats/sets/replaced_files.h"

#include <algorithm>
#include <set>

#include "core/messages.h"
#include "formats/sets/choose.h"
#include "formats/sets/names.h"
#include "formats/sets/shard_index.h"
#include "io/file.h"
#include "io/folder.h"

namespace loadstone::formats {
namespace {

/// Only files of weights beside the index count: an index must not get anything else removed.
std::vector<std::string> shards_beside(const Path& index_path) {
  std::vector<std::string> shards;
  try {
    shards = read_shard_index(io::File(index_path), {}, {}).shards;
  } catch (const Error& error) {
    const bool may_be_whole = error.code() == ErrorCode::OutOfMemory ||
                              error.code() == ErrorCode::Cancelled ||
                              (error.code() == ErrorCode::Io && error.system_code() != 0);
    if (may_be_whole) throw;
    return {};  // A broken index names nothing.
  }
  std::erase_if(shards, [&](const std::string& shard) {
    return shard.find('/') != std::string::npos || !has_weights_extension(shard) ||
           !io::entry_exists(index_path.parent_path() / shard);
  });
  return shards;
}

void spare_shards_of_other_sets(const Path& folder, const std::string& own_index,
                                std::vector<std::string>& shards) {
  for (const std::string& file : io::list_folder(folder).files) {
    if (file == own_index || !set_of_index(file)) continue;
    spare_same_entries(folder, shards_beside(folder / file), shards);
  }
}

}  // namespace

void spare_same_entries(const Path& folder, const std::vector<std::string>& kept,
                        std::vector<std::string>& doomed) {
  if (doomed.empty()) return;
  const auto id_of = [&](const std::string& name) {
    return io::file_id(folder / name, io::system::Links::Keep);
  };
  std::set<io::FileId> ids;
  for (const std::string& name : kept) ids.insert(id_of(name));
  ids.erase(std::nullopt);
  const std::set<std::string_view> names(kept.begin(), kept.end());
  std::erase_if(doomed, [&](const std::string& name) {
    return names.contains(name) || ids.contains(id_of(name));
  });
}

void require_whole_set_replaced(const Destination& destination,
                                const std::vector<std::string>& sources) {
  if (sources.empty()) return;
  // The destination may itself be one shard's name.
  const std::optional<ShardNumber> as_shard = number_of_shard(destination.set);
  std::vector<std::string> lost = replaced_files(destination.folder, destination.set);
  std::erase_if(lost, [&](const auto& name) {
    return (name == destination.set && !as_shard) || set_of_index(name);
  });
  if (lost.empty()) return;

  const auto is_named_as_shard = [&](const Path& path) {
    const std::optional<ShardNumber> shard = number_of_shard(path.filename());
    return shard && shard->set == (as_shard ? as_shard->set : destination.set) &&
           io::is_same_folder(path.parent_path(), destination.folder);
  };
  // A source may reach its shard through a link, so files are compared, and not only their paths.
  std::set<io::FileId> read;
  bool reads_the_set = false;
  for (const std::string& source : sources) {
    if (const auto id = io::file_id(source)) read.insert(id);
    reads_the_set |=
        is_named_as_shard(source) || is_named_as_shard(io::system::resolved(source).value_or(""));
  }
  reads_the_set |= std::erase_if(lost, [&](const auto& name) {
                     return read.contains(io::file_id(destination.folder / name));
                   }) != 0;
  if (!reads_the_set) return;
  if (lost.empty()) return;
  fail(ErrorCode::InvalidArgument,
       "{}: the save would destroy other shards of the set that it reads from: {}; open the whole "
       "set by its folder, or save elsewhere",
       (destination.folder / destination.set).text(), listed(lost));
}

std::vector<std::string> numbered_shards(const io::Place& folder, const std::string& set) {
  std::vector<std::string> files;
  if (!folder.is_folder()) return files;
  for (const WeightSet& found : find_sets(folder.list().files)) {
    if (found.name != set || found.kind != WeightSet::Kind::Numbered) continue;
    files.insert(files.end(), found.files.begin(), found.files.end());
  }
  return files;
}

std::vector<std::string> replaced_files(const Path& folder, const std::string& set) {
  const std::string index = index_name(set);
  const bool has_index = io::entry_exists(folder / index);
  const bool has_single = io::entry_exists(folder / set);
  std::vector<std::string> files;
  if (has_index) files = shards_beside(folder / index);

  // Listing the folder for every name would make saving many small files quadratic.
  const bool may_be_numbered =
      has_index || has_no_index(set) || (!has_single && is_standard_set_name(set));
  if (files.empty() && may_be_numbered) files = numbered_shards(io::local_place(folder), set);
  if (has_index) spare_shards_of_other_sets(folder, index, files);
  if (has_single) files.insert(files.begin(), set);
  if (has_index) files.push_back(index);
  return files;
}

}  // namespace loadstone::formats
