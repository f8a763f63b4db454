#include "ops/gguf/to_mmproj.h"

#include <algorithm>
#include <map>

#include "bind/planner.h"
#include "models/pieces.h"
#include "models/vision/tower_config.h"
#include "ops/gguf/entries.h"
#include "ops/gguf/gguf_tensors.h"
#include "schemes/ggml/ggml.h"
#include "schemes/ggml/model_metadata.h"

namespace loadstone::ops {
namespace {

/// Older files store these, and the config gives them.
constexpr const char* kPositionBuffers = "*.position_ids";

/// A weight or a bias that the config gives the tower.
struct TowerTensor {
  std::string stored;  ///< Its bare name.
  Shape shape;
  models::WeightClass kind;
  models::Transforms transforms;
  std::vector<std::string> gguf;  ///< With several names, it is cut into so many along `axis`.
  std::size_t axis;
};

std::vector<TowerTensor> tower_tensors(const models::vision::TowerConfig& config) {
  const models::Tower& tower = config.tower();
  const auto on_hub = models::ModuleNames::usual(tower.body_prefix);
  std::map<const models::TensorRow*, int> modules_so_far;
  std::vector<TowerTensor> all;
  for (const models::Slot& slot : config.sizes().slots()) {
    const models::TensorRow& row = *slot.row;
    const auto found = std::ranges::find(tower.divisions, row.role, &models::Division::role);
    const models::Division division =
        found == tower.divisions.end() ? models::Division{row.role, 0, {row.gguf}} : *found;
    const std::string module = on_hub.module({&row, modules_so_far[&row]++});
    const auto add = [&](const char* suffix, const Shape& shape, models::Transforms transforms) {
      std::vector<std::string> names;
      names.reserve(division.gguf.size());
      for (const std::string_view pattern : division.gguf) {
        names.push_back(models::ModuleNames::in_gguf().in_body(pattern, slot.layer) + suffix);
      }
      all.push_back({module + suffix, shape, row.kind, std::move(transforms), std::move(names),
                     division.axis});
    };
    const Shape shape = config.sizes().shape_of(slot);
    add(row.is_parameter ? "" : ".weight", shape, row.transforms);
    if (config.sizes().has_bias(row)) add(".bias", {shape.front()}, of_bias(row.transforms));
  }
  return all;
}

Checkpoint without_unused_modules(Checkpoint tensors, const models::Tower& tower) {
  for (const models::Extras& unused : tower.unused) {
    const std::size_t before = tensors.size();
    tensors = tensors.filter(!Selector(unused.globs));
    if (tensors.size() == before) continue;
    engine::Catalog::of(tensors).origin().warn(
        {WarningCode::Ignored,
         fmt::format("{}: the mmproj lacks the {} tensors of {}, which the model does not use",
                     tensors.name(), grouped(before - tensors.size()), unused.what)});
  }
  return tensors;
}

void add_tower_tensor(const TowerTensor& tensor, const engine::Catalog& catalog,
                      const models::Hyperparameters& sizes, engine::Entries& entries) {
  const std::size_t index = catalog.index_of(tensor.stored);
  const engine::StepPtr whole = in_runnable_dtype(catalog, index, tensor.gguf.front(), tensor.kind);
  const std::int64_t length = tensor.shape[tensor.axis] / std::ssize(tensor.gguf);
  std::int64_t start = 0;
  for (const std::string& name : tensor.gguf) {
    const engine::StepPtr piece = models::piece_of(whole, tensor.axis, {start, length});
    add_translated(entries, catalog, index, name, transformed(piece, tensor.transforms, sizes));
    start += length;
  }
}

}  // namespace

Selector vision_tensors(const models::Model& model) {
  std::vector<std::string> globs;
  for (const models::Extras& extras : model.extras()) {
    if (extras.what != models::kVisionTower) continue;
    globs.insert(globs.end(), extras.globs.begin(), extras.globs.end());
  }
  return globs;
}

Checkpoint to_mmproj(const models::Model& model, const Checkpoint& tensors) {
  const models::vision::TowerConfig config(model);
  models::gguf::WrittenConfig written = config.for_llama_cpp();
  const std::vector<TowerTensor> expected = tower_tensors(config);
  const Checkpoint used = without_unused_modules(
      tensors.rename([&](const std::string& name) { return model.bare(name); }), config.tower());
  binding::Planner::plan_untouched(used, {}, [&](const Scope& root) {
    for (const TowerTensor& tensor : expected) root.get(tensor.stored, tensor.shape);
    root.ignore({kPositionBuffers, models::kRopeBuffers});
  });

  const engine::Catalog& catalog = engine::Catalog::of(used);
  engine::Entries entries;
  std::map<std::string, models::WeightClass> kinds;
  for (const TowerTensor& tensor : expected) {
    add_tower_tensor(tensor, catalog, config.sizes(), entries);
    for (const std::string& name : tensor.gguf) kinds.emplace(name, tensor.kind);
  }
  schemes::set_plain_file_type(written.metadata, entries.infos);
  for (const Warning& warning : written.warnings) catalog.origin().warn(warning);

  formats::Description description = catalog.origin().description;
  description.metadata = std::move(written.metadata);
  description.needs_f32 = [kinds = std::move(kinds)](const TensorInfo& info) {
    return schemes::ggml_needs_f32(info, kinds.at(info.name));
  };
  description.family.clear();
  description.forget_side_files();
  return catalog.view(std::move(description), std::move(entries));
}

}  // namespace loadstone::ops
