#include "formats/training/training.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <map>

#include "core/messages.h"
#include "formats/sets/choose.h"
#include "formats/sets/names.h"
#include "formats/sets/side_files.h"
#include "formats/training/readers.h"

namespace loadstone::formats::training {
namespace {

struct TrainingLayout {
  bool (*owns)(const std::string& name);
  std::optional<Contents> (*read)(Joiner joiner, std::span<const std::string> files);
};

/// ZeRO's files have a rank in their names too, so they come before the rank files.
constexpr auto kTrainingLayouts = std::to_array<TrainingLayout>({
    {is_dcp_file, read_dcp},
    {is_safetensors_of_rank, read_safetensors_of_ranks},
    {is_zero_file, read_zero},
    {is_rank_file, read_rank_files},
});

/// DeepSpeed's file that names the folder of the last step.
constexpr const char* kLatestFile = "latest";
/// Where accelerate, and so transformers' `Trainer`, saves a model of FSDP.
constexpr const char* kAccelerateFolder = "pytorch_model_fsdp_0";
/// Where verl saves the config and the tokenizer.
constexpr const char* kVerlConfigFolder = "huggingface";

bool is_file_of_rank(const std::string& name) {
  return std::ranges::any_of(kTrainingLayouts, [&](const auto& each) { return each.owns(name); });
}

/// The sets of weights that are no rank's.
std::vector<WeightSet> other_sets(const io::FolderListing& listing) {
  std::vector<WeightSet> sets = find_sets(listing.files);
  std::erase_if(sets, [](const WeightSet& set) { return is_file_of_rank(set.files.front()); });
  return sets;
}

/// Trainers leave many small pickles beside their checkpoints, so a pickle must say what it is.
bool is_finished_model(const WeightSet& set) {
  static const RE2 pattern(R"((?i)model|weights|consolidated|\.(safetensors|gguf|onnx|npz)$)");
  return RE2::PartialMatch(set.name, pattern);
}

std::optional<Contents> open_own_files(const io::Place& folder, const io::FolderListing& listing,
                                       const OpenOptions& options, const FileOpener& open_file) {
  for (const TrainingLayout& layout : kTrainingLayouts) {
    std::vector<std::string> files;
    std::ranges::copy_if(listing.files, std::back_inserter(files), layout.owns);
    if (files.empty()) continue;
    if (auto contents = layout.read(Joiner(folder, options, open_file), files)) return contents;
  }
  return std::nullopt;
}

/// Empty if the folder names none.
std::string subfolder_of_weights(const io::Place& folder, const io::FolderListing& listing,
                                 const FileOpener& open_file) {
  if (std::ranges::count(listing.folders, kAccelerateFolder) != 0) return kAccelerateFolder;
  if (std::ranges::count(listing.files, kLatestFile) == 0) return "";
  const std::shared_ptr<const Source> latest = open_file(folder.path / kLatestFile);
  static const RE2 one_name(R"((?:\xEF\xBB\xBF)?\s*([^\s./\x00][^/\r\n\x00]*?)\s*)", RE2::Latin1);
  constexpr std::uint64_t kLongestName = 255;
  std::string tag;
  if (latest->size() > kLongestName ||
      !RE2::FullMatch(read_side_file(*latest, {}), one_name, &tag)) {
    return "";
  }
  // A web server lists no subfolders.
  const bool is_listed = std::ranges::count(listing.folders, tag) != 0;
  if (is_listed || folder.path.scheme().starts_with("http")) return tag;
  if (!tag.starts_with("global_step")) return "";
  fail(ErrorCode::FileNotFound, "{}: it names the step {}, and there is no such folder",
       latest->name(), in_quotes(tag));
}

/// The folder with the model's config, or else the given one.
io::Place model_folder_of(const io::Place& given) {
  io::Place folder{given.store, given.store->absolute(given.path)};
  std::vector<io::Place> candidates{folder, folder / kVerlConfigFolder};
  if (folder.path.scheme().empty()) {
    const io::Place named{folder.store, (folder.path / "").lexically_normal().parent_path()};
    if (named.path.filename() == kAccelerateFolder || (named.parent() / kLatestFile).exists()) {
      candidates.push_back(named.parent());
    }
  }
  const auto found = std::ranges::find_if(
      candidates, [](const io::Place& each) { return (each / kConfigFile).exists(); });
  return found != candidates.end() ? *found : folder;
}

}  // namespace

std::optional<Contents> open_folder(const io::Place& folder, const io::FolderListing& listing,
                                    const OpenOptions& options, const FileOpener& open_file) {
  if (!may_have_ranks(listing)) return std::nullopt;
  const std::vector<WeightSet> others = other_sets(listing);
  if (std::ranges::any_of(others, is_finished_model)) return std::nullopt;
  std::optional<Contents> contents = open_own_files(folder, listing, options, open_file);
  if (!contents) {
    const std::string name = subfolder_of_weights(folder, listing, open_file);
    if (name.empty()) return std::nullopt;
    const io::Place subfolder = folder / name;
    contents = open_own_files(subfolder, folder.store->list_with_set(subfolder.path, ""), options,
                              open_file);
  }
  if (!contents) return std::nullopt;
  contents->description.model_folder = model_folder_of(folder);
  std::vector<std::string> ignored(others.size());
  std::ranges::transform(others, ignored.begin(),
                         [](const auto& set) { return set.files.front(); });
  if (!ignored.empty()) {
    contents->description.warnings.push_back(
        {WarningCode::Ignored, fmt::format("{}: opened the ranks' files and ignored {}",
                                           folder.path.text(), listed(ignored))});
  }
  return contents;
}

bool may_have_ranks(const io::FolderListing& listing) {
  return std::ranges::any_of(listing.files, is_file_of_rank) ||
         std::ranges::count(listing.files, kLatestFile) != 0 ||
         std::ranges::count(listing.folders, kAccelerateFolder) != 0;
}

bool is_step_of_verl(const io::FolderListing& listing) {
  if (std::ranges::count(listing.folders, "actor") == 0) return false;
  const std::vector<WeightSet> sets = find_sets(listing.files);
  return sets.size() == 1 && sets.front().name == "data.pt";
}

bool stands_for_its_folder(const std::string& name) {
  return is_dcp_file(name) && !has_weights_extension(name);
}

void warn_if_one_rank(Description& file) {
  const std::string name = Path(file.place).filename();
  const bool is_of_zero = is_zero_file(name) && name.find("zero_pp_rank_") != std::string::npos;
  if (name.ends_with(".distcp")) {
    file.warnings.push_back(
        {WarningCode::Nonstandard,
         fmt::format("{}: it is one rank's file of torch.distributed.checkpoint, and no .metadata "
                     "is beside it, so its tensor has no name and may be only a part",
                     file.place)});
  } else if (is_of_zero || has_offset_tensors(file)) {
    file.warnings.push_back(one_rank_warning(file.place));
  }
}

std::vector<std::string> names_to_probe(const std::vector<std::string>& found) {
  std::vector<std::string> names{".metadata",
                                 "__0.metadata",
                                 kLatestFile,
                                 "mp_rank_00_model_states.pt",
                                 "zero_pp_rank_0_mp_rank_00_model_states.pt",
                                 "zero_pp_rank_0_mp_rank_00_optim_states.pt",
                                 "bf16_zero_pp_rank_0_mp_rank_00_optim_states.pt"};
  for (const int count : {1, 2, 3, 4, 5, 6, 7, 8}) {
    names.push_back(shard_name("shard-00001-model.safetensors", 1, count));
  }
  for (const int ranks : {1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256, 512}) {
    names.push_back(fmt::format("model_world_size_{}_rank_0.pt", ranks));
  }
  // Each series of files is tried to twice its length.
  static const RE2 with_rank(R"((.*?rank_|__|shard-)(\d{1,5})(\D.*))");
  std::map<std::pair<std::string, std::string>, std::string> highest;
  for (const std::string& name : found) {
    std::string before, digits, after;
    if (!RE2::FullMatch(name, with_rank, &before, &digits, &after)) continue;
    std::string& known = highest[{before, after}];
    if (known.empty() || std::stoi(digits) > std::stoi(known)) known = digits;
    const std::optional<ShardNumber> shard = number_of_shard(name);
    if (!shard || shard->number != 1) continue;
    for (std::size_t i = 2; i <= shard->count; ++i)
      names.push_back(shard_name(shard->set, i, shard->count));
  }
  for (const auto& [around, digits] : highest) {
    const std::size_t width = digits.starts_with('0') ? digits.size() : 1;
    const auto ranks = std::min<std::uint64_t>(2 * std::stoul(digits) + 4, Limits{}.files);
    for (std::uint64_t rank = 0; rank < ranks; ++rank) {
      names.push_back(fmt::format("{}{:0{}}{}", around.first, rank, width, around.second));
    }
  }
  return names;
}

}  // namespace loadstone::formats::training
