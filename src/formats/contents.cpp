#include "formats/contents.h"

#include <iterator>

#include "core/messages.h"
#include "formats/detect.h"
#include "formats/validate.h"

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

}  // namespace

Contents open_source(std::shared_ptr<const Source> source, std::string_view head,
                     const OpenOptions& options) {
  const Format& format = choose_format(*source, head, options.format);
  Header header = format.parse(*source, options.limits);
  validate(*source, header, options.limits);
  return {{.place = source->name(),
           .format = std::string(format.name),
           .sources = {std::move(source)},
           .metadata = std::move(header.metadata),
           .warnings = std::move(header.warnings),
           .model_folder = {}},
          std::move(header.tensors)};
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
  }
  move_to_end(part.tensors, whole.tensors);
  move_to_end(added.sources, all.sources);
  move_to_end(added.warnings, all.warnings);
  merge_metadata(all, added);
}

}  // namespace loadstone::formats
