#include "formats/sets/open_path.h"

#include <algorithm>
#include <set>

#include "core/messages.h"
#include "formats/detect.h"
#include "formats/sets/names.h"
#include "formats/sets/open_components.h"
#include "formats/sets/open_indexed.h"
#include "formats/sets/replaced_files.h"
#include "formats/sets/trainer_runs.h"
#include "formats/training/training.h"
#include "io/file.h"

namespace loadstone::formats {
namespace {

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

/// A file on a server says for itself, at each read, whether it has changed.
bool is_replaced(const Source& source) {
  const auto* file = dynamic_cast<const io::File*>(&source);
  return file != nullptr && !file->is_at_its_path();
}

bool has_known_content(const io::Place& place) {
  try {
    const std::shared_ptr<const Source> file = place.open();
    return recognize(*file, read_head(*file)) != nullptr;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::Network || error.code() == ErrorCode::AccessDenied ||
        error.code() == ErrorCode::Cancelled) {
      throw;
    }
    // What cannot be read is no candidate, unless it is a kind of checkpoint that is refused.
    return error.code() == ErrorCode::Unsupported;
  }
}

/// For a folder in which no file is named as weights are.
WeightSet choose_by_content(const io::Place& place, const io::FolderListing& listing) {
  const Path& folder = place.path;
  std::vector<std::string> found;
  std::ranges::copy_if(listing.files, std::back_inserter(found), [&](const std::string& file) {
    return !file.starts_with('.') && has_known_content(place / file);
  });
  if (found.size() == 1) return {found.front(), WeightSet::Kind::Single, found, {}};
  if (!found.empty()) {
    fail(ErrorCode::UnknownFormat, "{}: the folder holds {} checkpoints: {}; open the one you mean",
         folder.text(), found.size(), listed(found));
  }
  std::ranges::copy_if(listing.folders, std::back_inserter(found),
                       [](const std::string& name) { return !name.starts_with('.'); });
  fail(ErrorCode::FileNotFound, "{}: the folder holds no file of weights{}", folder.text(),
       found.empty() ? "" : "; no model was found in its subfolders: " + listed(found));
}

std::vector<Path> paths_in(const Path& folder, const std::vector<std::string>& names) {
  std::vector<Path> paths;
  paths.reserve(names.size());
  for (const std::string& name : names) paths.push_back(folder / name);
  return paths;
}

void warn_of_ignored(const Path& folder, const std::vector<std::string>& files,
                     const WeightSet& set, Description& description) {
  std::set<Path> used;
  for (const auto& source : description.sources) used.insert(Path(source->name()).filename());
  std::vector<std::string> ignored;
  std::ranges::copy_if(files, std::back_inserter(ignored), [&](const std::string& file) {
    return (has_weights_extension(file) || set_of_index(file)) && file != set.files.front() &&
           !used.contains(file) && !is_trainer_state(file);
  });
  if (ignored.empty()) return;
  description.warnings.push_back(
      {WarningCode::Ignored, fmt::format("{}: opened {} and ignored {}", folder.text(),
                                         in_quotes(set.files.front()), listed(ignored))});
}

}  // namespace

Contents PathOpener::open(const io::Place& place) {
  store_ = place.store;
  const Path& path = place.path;
  const std::size_t opened_before = files_opened_;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    files_opened_ = opened_before;
    replaced_meanwhile_ = false;
    versions_.clear();
    try {
      Contents contents = open_once(path);
      if (replaced_meanwhile_) continue;
      sets_opened_.insert(std::exchange(set_being_opened_, {}));
      contents.description.file_versions = std::move(versions_);
      std::ranges::move(store_->warnings(), std::back_inserter(contents.description.warnings));
      return contents;
    } catch (const Error&) {
      if (!replaced_meanwhile_) throw;
    }
  }
  fail(ErrorCode::FileChanged, "{}: it was replaced {} times while being opened", path.text(),
       kAttempts);
}

Contents PathOpener::open_once(const Path& path) {
  if (path.empty()) fail(ErrorCode::FileNotFound, "the path to open is empty");
  if (store_->is_folder(path)) return open_folder(path);
  if (path.filename() == kPipelineIndex && store_->exists(path)) {
    const Path folder = path.has_parent_path() ? path.parent_path() : ".";
    if (auto pipeline = open_subfolders(folder, store_->list(folder))) return std::move(*pipeline);
  }
  if (training::stands_for_its_folder(path.filename()) && store_->exists(path)) {
    const Path folder = path.has_parent_path() ? path.parent_path() : ".";
    if (sets_opened_.contains(store_->absolute(folder))) return {};
    io::FolderListing listing = store_->list_with_set(folder, "");
    std::erase_if(listing.files, std::not_fn(training::stands_for_its_folder));
    // A file of one archive still opens without its metadata, with a warning.
    const bool has_metadata = std::ranges::any_of(
        listing.files, [](const std::string& name) { return !name.ends_with(".distcp"); });
    if (auto whole = has_metadata ? open_ranks(folder, listing) : std::nullopt) {
      set_being_opened_ = store_->absolute(folder);
      return std::move(*whole);
    }
  }
  // A save to this name that needed shards has left them, or their index, in its place.
  const Path index = index_name(path.text());
  const auto choose = [&] {
    if (store_->exists(path)) return path;
    if (store_->exists(index)) return Path(index);
    const std::vector<std::string> shards =
        has_no_index(path.text()) ? numbered_shards(place_of(path.parent_path()), path.filename())
                                  : std::vector<std::string>();
    return shards.empty() ? path : path.parent_path() / shards.front();
  };
  const Path chosen = choose();
  return then_check([&] { return open_file_or_index(chosen); },
                    [&] { replaced_meanwhile_ |= choose() != chosen; });
}

Contents PathOpener::open_folder(const Path& folder) {
  const io::FolderListing listing = store_->list_with_set(folder, "");
  if (auto whole = open_ranks(folder, listing)) return std::move(*whole);
  if (may_mean_components(place_of(folder), listing, has_known_content)) {
    if (auto whole = open_subfolders(folder, listing)) return std::move(*whole);
  }
  std::vector<Warning> notice;
  if (const auto latest = latest_checkpoint(place_of(folder), listing, notice)) {
    Contents contents = open_folder(latest->path);
    std::ranges::move(notice, std::back_inserter(contents.description.warnings));
    return contents;
  }
  const std::optional<WeightSet> named = choose_set(folder.text(), listing.files);
  Contents contents = then_check(
      [&] {
        const WeightSet set = named ? *named : choose_by_content(place_of(folder), listing);
        Contents opened = open_set(folder, set);
        opened.description.set_name = set.name;
        warn_of_ignored(folder, listing.files, set, opened.description);
        return opened;
      },
      [&] {
        replaced_meanwhile_ |=
            choose_set(folder.text(), store_->list_with_set(folder, "").files) != named;
      });
  contents.description.place = folder;
  contents.description.model_folder = place_of(store_->absolute(folder));
  warn_of_unopened_pipeline(listing, contents.description);
  return contents;
}

std::optional<Contents> PathOpener::open_ranks(const Path& folder,
                                               const io::FolderListing& listing) {
  return training::open_folder(place_of(folder), listing, options_, [this](const Path& path) {
    const std::shared_ptr<Source> file = open_file(path);
    count_as_open(*file);
    return file;
  });
}

std::optional<Contents> PathOpener::open_subfolders(const Path& folder,
                                                    const io::FolderListing& listing) {
  const auto names = find_components(place_of(folder), listing, options_.limits);
  if (names.empty()) return std::nullopt;
  return open_components(
      place_of(folder), listing, names,
      [this](const Path& subfolder) { return open_folder(subfolder); }, options_.limits);
}

Contents PathOpener::open_set(const Path& folder, const WeightSet& set) {
  if (set.kind != WeightSet::Kind::Numbered)
    return open_file_or_index(folder / set.files.front(), true);
  if (!set.missing.empty()) {
    fail(ErrorCode::FileNotFound, "{}: shards are missing: {}; download them again", folder.text(),
         listed(set.missing, set.missing.size()));
  }
  Contents whole;
  whole.description.place = folder / set.name;
  whole.description.set_name = set.name;
  check_limit(folder.text(), "the number of files", set.files.size(), options_.limits.files,
              "files");
  const std::vector<Path> shards = paths_in(folder, set.files);
  store_->expect(shards);
  for (const Path& shard : shards) append(whole, open_shard(shard), options_.limits);
  // In this order: with no save under way, files that are still at their paths belong together.
  replaced_meanwhile_ |= has_no_index(set.name) && store_->exists(folder / index_name(set.name));
  for (const auto& source : whole.description.sources) {
    replaced_meanwhile_ |= is_replaced(*source);
  }
  if (const ShardNumber last = *number_of_shard(set.files.back()); last.number < last.count) {
    whole.description.warnings.push_back(
        {WarningCode::Ignored,
         fmt::format(
             "{}: the shards count from 0, so {} is taken to be the last; no index confirms it",
             folder.text(), in_quotes(set.files.back()))});
  }
  return whole;
}

Contents PathOpener::open_file_or_index(const Path& path, bool folder_was_given) {
  // The folder of the path as given: in the Hub's cache, a link's target has no siblings.
  const Path folder = path.parent_path();
  const auto file = open_file(path);
  const std::string head = read_head(*file);
  const bool is_index = starts_as_json_object(head);
  Contents contents;
  if (is_index) {
    // Replacing a set switches its index before it touches any shard.
    contents = then_check(
        [&] {
          const ShardIndex index = read_shard_index(*file, head, options_.limits);
          store_->expect(paths_in(folder, index.shards));
          return open_indexed(
              path, index, [&](const Path& shard) { return open_listed_shard(path, shard); },
              options_.limits);
        },
        [&] { replaced_meanwhile_ |= is_replaced(*file); });
  } else {
    contents = open_weights(path, file, head);
    const std::optional<ShardNumber> shard = number_of_shard(path.filename());
    if (!contents.parts.empty() && shard) {
      return then_check([&] { return open_all_parts(folder, *shard); },
                        [&] { replaced_meanwhile_ |= is_replaced(*file); });
    }
    contents.names_in_whole_set =
        names_in_whole_set(place_of(path), contents.tensors, options_.limits);
  }
  contents.description.set_name = set_of_index(path.filename()).value_or(path.filename());
  if (!folder_was_given && (is_index || is_standard_set_name(without_variant(path.filename()))) &&
      store_->exists(folder / "config.json")) {
    contents.description.model_folder = place_of(store_->absolute(folder));
  }
  return contents;
}

Contents PathOpener::open_all_parts(const Path& folder, const ShardNumber& part) {
  const Path key = store_->absolute(folder) / shard_name(part.set, 1, part.count);
  if (sets_opened_.contains(key)) return {};
  set_being_opened_ = key;
  const Path index = folder / index_name(part.set);  // Only while the set is being replaced.
  if (store_->exists(index)) {
    return then_check([&] { return open_file_or_index(index); },
                      [&] { replaced_meanwhile_ |= !store_->exists(index); });
  }
  for (const WeightSet& set : find_sets(store_->list_with_set(folder, part.set).files)) {
    if (set.kind != WeightSet::Kind::Numbered || set.name != part.set ||
        number_of_shard(set.files.front())->count != part.count) {
      continue;
    }
    return then_check([&] { return open_set(folder, set); },
                      [&] { replaced_meanwhile_ |= store_->exists(index); });
  }
  fail(ErrorCode::FileNotFound, "{}: the other parts of {} cannot be found", folder.text(),
       in_quotes(part.set));
}

Contents PathOpener::open_shard(const Path& path) {
  const auto file = open_file(path);
  return open_weights(path, file, read_head(*file));
}

// Without hard links, a save moves its shards out of the staging folder before it can tell the
// index.
Contents PathOpener::open_listed_shard(const Path& index, const Path& shard) {
  try {
    return open_shard(shard);
  } catch (const Error& error) {
    const Path staging = shard.parent_path();
    const std::string prefix = staging_prefix(set_of_index(index.filename()).value_or(""));
    if (error.code() != ErrorCode::FileNotFound || !staging.filename().starts_with(prefix) ||
        !store_->is_folder(staging / kStagedLinks)) {
      throw;
    }
    return open_shard(index.parent_path() / shard.filename());
  }
}

Contents PathOpener::open_weights(const Path& path, const std::shared_ptr<Source>& file,
                                  const std::string& head) {
  const auto open_sibling = [&](const std::string& relative) {
    const auto sibling =
        open_file(path.parent_path() /
                  checked_relative_path(file->name(), "the external data's path", relative));
    count_as_open(*sibling);
    return sibling;
  };
  Contents contents = open_source({file, options_, open_sibling}, head);
  count_as_open(*file);
  training::warn_if_one_rank(contents.description);
  return contents;
}

std::shared_ptr<Source> PathOpener::open_file(const Path& path) {
  std::shared_ptr<Source> file = store_->open(path);
  versions_[store_->absolute(path)] = store_->version(path, *file);
  return file;
}

void PathOpener::count_as_open(Source& source) {
  auto* file = dynamic_cast<io::File*>(&source);
  if (file == nullptr || ++files_opened_ == 1) return;
  if (files_opened_ > kFilesKeptOpen || file->strains_descriptor_limit())
    file->release_descriptor();
}

}  // namespace loadstone::formats
