#include "formats/contents.h"

#include <algorithm>
#include <iterator>

#include "core/messages.h"
#include "formats/detect.h"
#include "formats/validate.h"
#include "formats/within_memory.h"

namespace loadstone::formats {
namespace {

template <class T>
void move_to_end(std::vector<T>& from, std::vector<T>& to) {
  to.insert(to.end(), std::make_move_iterator(from.begin()), std::make_move_iterator(from.end()));
}

void merge_metadata(Description& whole, Description& part) {
  whole.metadata.merge(part.metadata);
  std::vector<std::string> differing;
  for (const auto& [key, value] : part.metadata) {
    if (whole.metadata.at(key) != value) differing.push_back(key);
  }
  if (differing.empty()) return;
  whole.warnings.push_back(
      {WarningCode::Ignored,
       fmt::format("{}: ignored metadata that an earlier file gives another value: {}", part.place,
                   listed(differing))});
}

Contents parse_and_validate(const ParseInput& input, std::string_view head) {
  const Source& source = *input.source;
  const Format& format = choose_format(source, head, input.options.format);
  Header header = format.parse(input);
  report_skipped(source.name(), header.skipped, !header.tensors.empty(), header.warnings);

  Contents contents;
  Description& description = contents.description;
  description.place = source.name();
  description.format = format.name;
  description.sources = {input.source};
  move_to_end(header.other_files, description.sources);
  contents.layouts = validate(description.sources, header, input.options.limits);
  contents.tensors = std::move(header.tensors);
  if (header.part) contents.parts = {*header.part};
  description.metadata = std::move(header.metadata);
  description.warnings = std::move(header.warnings);
  description.unknown_classes = std::move(header.unknown_classes);
  return contents;
}

}  // namespace

Contents open_source(const ParseInput& input, std::string_view head) {
  return within_memory(input.source->name(), [&] { return parse_and_validate(input, head); });
}

Layout layout_of(const Contents& contents, const TensorInfo& tensor) {
  const auto special = contents.layouts.find(tensor.name);
  if (special != contents.layouts.end()) return special->second;
  const Location location = tensor.location.value_or(Location{});
  return {contents.description.sources[location.source], location.offset, tensor.bytes};
}

void report_skipped(const std::string& place, const std::deque<std::string>& skipped,
                    bool has_tensors, std::vector<Warning>& warnings) {
  constexpr std::size_t kMostListed = 30;
  if (skipped.empty()) return;
  std::string list;
  for (std::size_t i = 0; i < std::min(skipped.size(), kMostListed); ++i) {
    list.append(i == 0 ? "" : "; ").append(skipped[i]);
  }
  if (skipped.size() > kMostListed) {
    list += fmt::format("; and {} more", grouped(skipped.size() - kMostListed));
  }
  if (!has_tensors) {
    fail(ErrorCode::Unsupported, "{}: it holds no numeric tensor, only: {}", place, list);
  }
  warnings.push_back({WarningCode::Ignored,
                      fmt::format("{}: skipped what is no numeric tensor: {}", place, list)});
}

MadeFiles DeferredFiles::make_named(const WarningCallback& on_warning) const {
  MadeFiles files = make ? make(on_warning) : MadeFiles();
  std::erase_if(files,
                [&](const auto& file) { return std::ranges::count(names, file.first) == 0; });
  return files;
}

void Description::forget_side_files() {
  model_folder = {};
  made_files.clear();
  deferred_files = {};
  borrowed_files.clear();
  withdrawn_files.clear();
}

void check_parts(Contents& contents) {
  if (contents.parts.empty()) return;
  Description& description = contents.description;
  const PlaceInSet first = contents.parts.front();
  if (contents.parts.size() < first.count) {
    description.warnings.push_back(
        {WarningCode::Ignored,
         fmt::format("{}: only {} of the model's {} parts are open; for the rest, open one by its "
                     "original path, or open a list of them all",
                     description.place, contents.parts.size(), first.count)});
    return;
  }
  if (description.sources.size() != first.count) return;  // It is among other checkpoints.
  std::set<std::uint64_t> numbers;
  for (const PlaceInSet& part : contents.parts) {
    if (part.count == first.count && part.tensors == first.tensors) numbers.insert(part.number);
  }
  if (numbers.size() == first.count && contents.tensors.size() == first.tensors) return;
  fail(ErrorCode::Malformed,
       "{}: its parts do not belong together: the first counts {} tensors in {} parts, and there "
       "are {} tensors and {} parts that agree; download them again",
       description.place, grouped(first.tensors), first.count, grouped(contents.tensors.size()),
       numbers.size());
}

void append(Contents& whole, Contents part, const Limits& limits) {
  Description& all = whole.description;
  Description& added = part.description;
  check_limit(all.place, "the number of files", all.sources.size() + added.sources.size(),
              limits.files, "files");
  check_limit(all.place, "the number of tensors", whole.tensors.size() + part.tensors.size(),
              limits.tensors, "tensors");
  for (TensorInfo& tensor : part.tensors) {
    if (tensor.location) tensor.location->source += all.sources.size();
  }
  all.format = all.format.empty() || all.format == added.format ? added.format : "mixed";
  if (all.model_folder.empty()) {
    all.model_folder = added.model_folder;
    all.set_name = added.set_name;
    all.made_files.merge(added.made_files);
    all.components = std::move(added.components);
    all.borrowed_files.merge(added.borrowed_files);
    all.withdrawn_files.merge(added.withdrawn_files);
  }
  move_to_end(part.tensors, whole.tensors);
  whole.layouts.merge(part.layouts);
  move_to_end(part.parts, whole.parts);
  all.file_versions.merge(added.file_versions);
  all.unknown_classes.merge(added.unknown_classes);
  all.parts_elsewhere.merge(added.parts_elsewhere);
  move_to_end(added.sources, all.sources);
  move_to_end(added.warnings, all.warnings);
  merge_metadata(all, added);
}

}  // namespace loadstone::formats
