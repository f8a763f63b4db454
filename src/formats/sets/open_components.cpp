#include "formats/sets/open_components.h"

#include <re2/re2.h>

#include <algorithm>
#include <iterator>

#include "core/messages.h"
#include "core/stop.h"
#include "formats/components.h"
#include "formats/read_json.h"
#include "formats/sets/choose.h"
#include "formats/sets/names.h"
#include "formats/sets/side_files.h"
#include "formats/settings.h"
#include "formats/training/training.h"

namespace loadstone::formats {
namespace {

bool has_pipeline_index(const io::FolderListing& listing) {
  return std::ranges::count(listing.files, kPipelineIndex) != 0;
}

bool is_training_step(const std::string& subfolder) {
  static const RE2 pattern(R"(checkpoint-\d+)");
  return RE2::FullMatch(subfolder, pattern);
}

std::vector<std::string> subfolders_with_weights(const io::Place& folder,
                                                 const io::FolderListing& listing) {
  std::vector<std::string> names;
  for (const std::string& name : listing.folders) {
    check_stop();
    if (is_hidden_entry(name) || is_training_step(name)) continue;
    if (!find_sets((folder / name).list().files).empty()) names.push_back(name);
  }
  return names;
}

/// Throws if the prefix of another component would claim one of the tensors.
void add_component_prefix(const Description& whole, std::size_t index, Contents& contents) {
  const std::string prefix = whole.components[index].prefix();
  for (TensorInfo& tensor : contents.tensors) {
    tensor.name.insert(0, prefix);
    const std::size_t owner = component_of(whole.components, tensor.name).value_or(index);
    if (owner == index) continue;
    fail(ErrorCode::DuplicateName,
         "{}: its tensor {} would seem to be of the subfolder {}; open one subfolder, or rename it",
         contents.description.place, in_quotes(tensor.name.substr(prefix.size())),
         in_quotes(whole.components[owner].name));
  }
  Layouts layouts;
  for (auto& [name, layout] : contents.layouts) layouts.emplace(prefix + name, std::move(layout));
  contents.layouts = std::move(layouts);
}

void warn_of_weights_beside(const io::Place& folder, const io::FolderListing& listing,
                            const std::vector<std::string>& components, Description& whole) {
  std::vector<std::string> ignored;
  for (const WeightSet& set : find_sets(listing.files)) ignored.push_back(set.files.front());
  if (has_pipeline_index(listing)) {
    std::ranges::set_difference(subfolders_with_weights(folder, listing), components,
                                std::back_inserter(ignored));
  }
  if (ignored.empty()) return;
  const std::string opened = has_pipeline_index(listing)
                                 ? "the pipeline of " + in_quotes(kPipelineIndex)
                                 : "its subfolders";
  whole.warnings.push_back(
      {WarningCode::Ignored,
       fmt::format("{}: opened {} and ignored {}; open one of those by its path", whole.place,
                   opened, listed(ignored))});
}

}  // namespace

std::vector<std::string> find_components(const io::Place& folder, const io::FolderListing& listing,
                                         const Limits& limits) {
  std::vector<std::string> names = subfolders_with_weights(folder, listing);
  if (!names.empty() && has_pipeline_index(listing)) {
    const io::Place file = folder / kPipelineIndex;
    const Settings index = Settings::parse(read_json(*file.open(), limits), file.path);
    std::vector<std::string> named;
    std::ranges::copy_if(names, std::back_inserter(named),
                         [&](const std::string& name) { return index[name].exists(); });
    if (!named.empty()) return named;
  }
  if (std::ranges::any_of(listing.folders, is_training_step)) names.clear();
  return names;
}

bool may_mean_components(const io::Place& folder, const io::FolderListing& listing,
                         const std::function<bool(const io::Place&)>& is_checkpoint) {
  if (listing.folders.empty()) return false;
  if (training::is_step_of_verl(listing)) return true;
  try {
    if (choose_set(folder.path.text(), listing.files)) return false;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::UnknownFormat) throw;
    return has_pipeline_index(listing);  // The rule cannot decide among the folder's own files.
  }
  const auto checkpoints = std::ranges::count_if(listing.files, [&](const std::string& file) {
    return !file.starts_with('.') && !is_side_file(file) && is_checkpoint(folder / file);
  });
  return checkpoints == 0 || (checkpoints > 1 && has_pipeline_index(listing));
}

Contents open_components(const io::Place& folder, const io::FolderListing& listing,
                         const std::vector<std::string>& names,
                         const std::function<Contents(const Path&)>& open_folder,
                         const Limits& limits) {
  Contents whole;
  Description& description = whole.description;
  description.place = folder.path;
  description.model_folder = {folder.store, folder.store->absolute(folder.path)};
  check_limit(description.place, "the number of files", names.size(), limits.files, "files");
  std::vector<Path> first_files;
  for (const std::string& name : names) {
    description.components.push_back({name});
    const io::Place subfolder = folder / name;
    const io::FolderListing inside = subfolder.list();
    if (training::may_have_ranks(inside)) continue;
    if (const auto set = choose_set(subfolder.path.text(), inside.files)) {
      first_files.push_back(subfolder.path / set->files.front());
    }
  }
  folder.store->expect(first_files);

  std::vector<Description> descriptions;
  for (std::size_t i = 0; i < names.size(); ++i) {
    check_stop();
    Contents component = open_folder(folder.path / names[i]);
    check_parts(component);
    component.parts.clear();
    add_component_prefix(description, i, component);
    Metadata metadata = std::exchange(component.description.metadata, {});
    descriptions.emplace_back(component.description).metadata = std::move(metadata);
    append(whole, std::move(component), limits);
  }
  set_component_descriptions(description, std::move(descriptions));
  warn_of_weights_beside(folder, listing, names, description);
  return whole;
}

void warn_of_unopened_pipeline(const io::FolderListing& listing, Description& opened) {
  if (listing.folders.empty() || !has_pipeline_index(listing)) return;
  opened.warnings.push_back(
      {WarningCode::Ignored,
       fmt::format("{}: opened {} and not the pipeline beside it; for that, open {}", opened.place,
                   in_quotes(opened.set_name), (Path(opened.place) / kPipelineIndex).text())});
}

}  // namespace loadstone::formats
