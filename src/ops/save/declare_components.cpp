#include "ops/save/declare_components.h"

#include "core/messages.h"
#include "engine/components.h"
#include "formats/components.h"
#include "formats/sets/files_beside_components.h"
#include "ops/save/declare.h"

namespace loadstone::ops {
namespace {

engine::Declaration declare_components(const Path& folder, const Checkpoint& whole,
                                       const SaveOptions& options) {
  if (whole.size() == 0) {
    fail(ErrorCode::InvalidArgument, "{}: none of its subfolders has a tensor to save",
         whole.name());
  }
  const formats::Description& description = engine::Catalog::of(whole).origin().description;
  const std::vector<Checkpoint> views = engine::split_components(whole);
  engine::Declaration declaration;
  std::vector<std::string> emptied;
  for (std::size_t i = 0; i < views.size(); ++i) {
    const formats::Component& component = description.components[i];
    if (views[i].size() == 0) {
      emptied.push_back(component.name);
      continue;
    }
    SaveOptions own_options = options;
    if (options.metadata) {
      own_options.metadata =
          formats::metadata_of_component(description.components, i, *options.metadata);
    }
    engine::Declaration& own = declaration.components.emplace_back(declare(views[i], own_options));
    own.subfolder = component.name;
    for (const TensorInfo& tensor : own.tensors) {
      declaration.tensors.emplace_back(tensor).name.insert(0, component.prefix());
    }
    for (const std::string& name : own.tied_away) {
      declaration.tied_away.insert(component.prefix() + name);
    }
  }
  if (!emptied.empty() && options.on_warning) {
    options.on_warning(
        {WarningCode::Ignored,
         fmt::format("{}: these subfolders have no tensor left, and are not written: {}",
                     whole.name(), listed(emptied))});
  }
  declaration.files_beside_components = formats::find_files_beside_components(description, folder);
  return declaration;
}

}  // namespace

engine::Declaration declare_for(const engine::SaveTarget& target, const Checkpoint& checkpoint,
                                const SaveOptions& options) {
  const auto* path = std::get_if<Path>(&target);
  if (path == nullptr || checkpoint.components().empty() ||
      !formats::resolve_destination(*path, options.format, "").is_model_folder) {
    return declare(checkpoint, options);
  }
  return declare_components(*path, checkpoint, options);
}

}  // namespace loadstone::ops
