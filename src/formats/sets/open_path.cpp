#include "formats/sets/open_path.h"

#include <algorithm>
#include <set>

#include "core/messages.h"
#include "formats/detect.h"
#include "formats/sets/names.h"
#include "formats/sets/open_indexed.h"
#include "io/folder.h"

namespace loadstone::formats {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kFilesKeptOpen = 128;
constexpr int kAttempts = 20;

/// Runs `check` after `work`, whether that returns or throws.
template <class Work, class Check>
Contents then_check(Work work, Check check) {
  Contents contents;
  try {
    contents = work();
  } catch (const Error&) {
    check();
    throw;
  }
  check();
  return contents;
}

bool has_known_content(const fs::path& path) {
  try {
    return recognize(read_head(io::File(path))) != nullptr;
  } catch (const Error&) {
    return false;  // What cannot be read is no candidate.
  }
}

/// For a folder in which no file is named as weights are.
WeightSet choose_by_content(const fs::path& folder, const io::FolderListing& listing) {
  std::vector<std::string> found;
  std::ranges::copy_if(listing.files, std::back_inserter(found), [&](const std::string& file) {
    return !file.starts_with('.') && has_known_content(folder / file);
  });
  if (found.size() == 1) return {found.front(), WeightSet::Kind::Single, found, {}};
  if (!found.empty()) {
    fail(ErrorCode::UnknownFormat, "{}: the folder holds {} checkpoints: {}; open the one you mean",
         folder.native(), found.size(), listed(found));
  }
  std::ranges::copy_if(listing.folders, std::back_inserter(found),
                       [](const std::string& name) { return !name.starts_with('.'); });
  fail(ErrorCode::FileNotFound, "{}: the folder holds no file of weights{}", folder.native(),
       found.empty() ? "" : "; its subfolders are not searched: " + listed(found));
}

void warn_of_ignored(const fs::path& folder, const std::vector<std::string>& files,
                     const WeightSet& set, Description& description) {
  std::set<fs::path> used;
  for (const auto& source : description.sources) used.insert(fs::path(source->name()).filename());
  std::vector<std::string> ignored;
  std::ranges::copy_if(files, std::back_inserter(ignored), [&](const std::string& file) {
    return (has_weights_extension(file) || set_of_index(file)) && file != set.files.front() &&
           !used.contains(file);
  });
  if (ignored.empty()) return;
  description.warnings.push_back(
      {WarningCode::Ignored, fmt::format("{}: opened {} and ignored {}", folder.native(),
                                         in_quotes(set.files.front()), listed(ignored))});
}

}  // namespace

Contents PathOpener::open(const fs::path& path) {
  const std::size_t opened_before = files_opened_;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    files_opened_ = opened_before;
    replaced_meanwhile_ = false;
    try {
      Contents contents = open_once(path);
      if (!replaced_meanwhile_) return contents;
    } catch (const Error&) {
      if (!replaced_meanwhile_) throw;
    }
  }
  fail(ErrorCode::FileChanged, "{}: it was replaced {} times while being opened", path.native(),
       kAttempts);
}

Contents PathOpener::open_once(const fs::path& path) {
  if (path.empty()) fail(ErrorCode::FileNotFound, "the path to open is empty");
  if (io::is_folder(path)) return open_folder(path);
  // A save to this name that needed shards has left an index in its place.
  const fs::path index = index_name(path.native());
  const auto choose = [&] {
    return !io::entry_exists(path) && io::entry_exists(index) ? index : path;
  };
  const fs::path chosen = choose();
  return then_check([&] { return open_file_or_index(chosen); },
                    [&] { replaced_meanwhile_ |= choose() != chosen; });
}

Contents PathOpener::open_folder(const fs::path& folder) {
  const io::FolderListing listing = io::list_folder(folder);
  const std::optional<WeightSet> named = choose_set(folder.native(), listing.files);
  Contents contents = then_check(
      [&] {
        const WeightSet set = named ? *named : choose_by_content(folder, listing);
        Contents opened = open_set(folder, set);
        opened.description.set_name = set.name;
        warn_of_ignored(folder, listing.files, set, opened.description);
        return opened;
      },
      [&] {
        replaced_meanwhile_ |= choose_set(folder.native(), io::list_folder(folder).files) != named;
      });
  contents.description.place = folder;
  contents.description.model_folder = io::absolute_path(folder);
  return contents;
}

Contents PathOpener::open_set(const fs::path& folder, const WeightSet& set) {
  if (set.kind != WeightSet::Kind::Numbered) return open_file_or_index(folder / set.files.front());
  if (!set.missing.empty()) {
    fail(ErrorCode::FileNotFound, "{}: shards are missing: {}; download them again",
         folder.native(), listed(set.missing, set.missing.size()));
  }
  Contents whole;
  whole.description.place = folder;
  check_limit(folder.native(), "the number of files", set.files.size(), options_.limits.files,
              "files");
  for (const std::string& file : set.files)
    append(whole, open_shard(folder / file), options_.limits);
  if (const ShardNumber last = *number_of_shard(set.files.back()); last.number < last.count) {
    whole.description.warnings.push_back(
        {WarningCode::Ignored,
         fmt::format(
             "{}: the shards count from 0, so {} is taken to be the last; no index confirms it",
             folder.native(), in_quotes(set.files.back()))});
  }
  return whole;
}

Contents PathOpener::open_file_or_index(const fs::path& path) {
  // The folder of the path as given: in the Hub's cache, a link's target has no siblings.
  const fs::path folder = path.parent_path();
  const auto file = std::make_shared<io::File>(path);
  const std::string head = read_head(*file);
  const bool is_index = starts_as_json_object(head);
  Contents contents;
  if (is_index) {
    // Replacing a set switches its index before it touches any shard.
    contents = then_check(
        [&] {
          return open_indexed(
              path, read_shard_index(*file, head, options_.limits),
              [&](const fs::path& shard) { return open_listed_shard(path, shard); },
              options_.limits);
        },
        [&] { replaced_meanwhile_ |= !file->is_at_its_path(); });
  } else {
    contents = open_weights(file, head);
    mark_scales_in_other_shards(path, contents.tensors, options_.limits);
  }
  contents.description.set_name = set_of_index(path.filename()).value_or(path.filename());
  if ((is_index || is_standard_set_name(without_variant(path.filename().native()))) &&
      io::entry_exists(folder / "config.json")) {
    contents.description.model_folder = io::absolute_path(folder);
  }
  return contents;
}

Contents PathOpener::open_shard(const fs::path& path) {
  const auto file = std::make_shared<io::File>(path);
  return open_weights(file, read_head(*file));
}

// Without hard links, a save moves its shards out of the staging folder before it can tell the
// index.
Contents PathOpener::open_listed_shard(const fs::path& index, const fs::path& shard) {
  try {
    return open_shard(shard);
  } catch (const Error& error) {
    const fs::path staging = shard.parent_path();
    const std::string prefix = staging_prefix(set_of_index(index.filename()).value_or(""));
    if (error.code() != ErrorCode::FileNotFound ||
        !staging.filename().native().starts_with(prefix) ||
        !io::is_folder(staging / kStagedLinks)) {
      throw;
    }
    return open_shard(index.parent_path() / shard.filename());
  }
}

Contents PathOpener::open_weights(const std::shared_ptr<io::File>& file, const std::string& head) {
  Contents contents = open_source(file, head, options_);
  if (++files_opened_ > kFilesKeptOpen) file->release_descriptor();
  return contents;
}

}  // namespace loadstone::formats
