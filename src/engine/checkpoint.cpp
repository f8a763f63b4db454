// What a checkpoint says of itself.

#include "loadstone/checkpoint.h"

#include "engine/catalog.h"
#include "engine/steps/partitioned.h"

namespace loadstone {

Checkpoint::Checkpoint(std::shared_ptr<const engine::Catalog> catalog)
    : catalog_(std::move(catalog)) {}

std::span<const TensorInfo> Checkpoint::infos() const& noexcept {
  return catalog_->entries().infos;
}

std::vector<TensorInfo> Checkpoint::infos() const&& { return catalog_->entries().infos; }

std::vector<std::string> Checkpoint::names() const {
  std::vector<std::string> names;
  names.reserve(size());
  for (const TensorInfo& tensor : infos()) names.push_back(tensor.name);
  return names;
}

std::size_t Checkpoint::size() const noexcept { return catalog_->size(); }

bool Checkpoint::contains(std::string_view name) const noexcept {
  return catalog_->find(name).has_value();
}

const TensorInfo& Checkpoint::info(std::string_view name) const& {
  return catalog_->info(catalog_->index_of(name));
}

TensorInfo Checkpoint::info(std::string_view name) const&& { return info(name); }

std::vector<StoredPart> Checkpoint::stored_parts(std::string_view name) const {
  std::vector<StoredPart> parts;
  const auto* step = engine::Partitioned::behind(*catalog_->step(catalog_->index_of(name)));
  if (step == nullptr) return parts;
  for (const formats::Fragment& fragment : step->partition().fragments) {
    parts.push_back({fragment.layout.source->name(), {}, shape_of(fragment.box)});
    for (const Range& range : fragment.box) parts.back().offsets.push_back(range.start);
  }
  return parts;
}

const Metadata& Checkpoint::metadata() const& noexcept {
  return catalog_->origin().description.metadata;
}

Metadata Checkpoint::metadata() const&& { return metadata(); }

std::string Checkpoint::format() const { return catalog_->origin().description.format; }

std::string Checkpoint::name() const { return catalog_->place(); }

std::optional<SideFile> Checkpoint::side_file(std::string_view name) const {
  return catalog_->origin().side_file(name);
}

std::vector<std::string> Checkpoint::sources() const {
  std::vector<std::string> names;
  for (const auto& source : catalog_->origin().description.sources) names.push_back(source->name());
  return names;
}

std::vector<std::string> Checkpoint::components() const {
  std::vector<std::string> names;
  for (const auto& each : catalog_->origin().description.components) names.push_back(each.name);
  return names;
}

std::map<std::string, std::string> Checkpoint::file_versions() const {
  return catalog_->origin().file_versions();
}

std::vector<std::string> Checkpoint::unknown_classes() const {
  const std::set<std::string>& classes = catalog_->origin().description.unknown_classes;
  return {classes.begin(), classes.end()};
}

std::vector<Warning> Checkpoint::warnings() const { return catalog_->origin().warnings(); }

}  // namespace loadstone
