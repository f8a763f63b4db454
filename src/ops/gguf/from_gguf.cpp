#include <set>

#include "bind/planner.h"
#include "engine/steps/steps.h"
#include "formats/sets/side_files.h"
#include "loadstone/model_gguf.h"
#include "loadstone/text.h"
#include "models/binder.h"
#include "models/common_keys.h"
#include "models/gguf/config_json.h"
#include "models/gguf/keys.h"
#include "models/tokenizer/tokenizer.h"
#include "ops/gguf/entries.h"

namespace loadstone::models {
namespace {

using engine::Catalog;
using engine::StepPtr;

/// The model's description, with a config in place of its metadata.
formats::Description described_as_folder(const Checkpoint& model, const std::string& json) {
  formats::Description description = Catalog::of(model).origin().description;
  description.gguf_metadata = std::make_shared<Metadata>(std::exchange(description.metadata, {}));
  description.needs_f32 = nullptr;
  description.model_folder = {};
  description.made_files = {{std::string(formats::kConfigFile), json}};
  description.deferred_files =
      tokenizer::tokenizer_files(model.metadata(), model.name(), description.limits);
  return description;
}

/// One expert's tensor, of the stack at `index`.
StepPtr unstacked(const Catalog& catalog, std::size_t index, int expert, std::int64_t experts) {
  const Shape& shape = catalog.info(index).shape;
  if (shape.size() < 2 || shape.front() != experts) {
    fail(ErrorCode::ShapeMismatch, "{}: its shape is {}, which is no stack of {} experts",
         catalog.describe(index), to_string(shape), experts);
  }
  Box box = whole(shape);
  box.front() = {expert, 1};
  return engine::reshape_step(engine::slice_step(catalog.step(index), box),
                              {shape.begin() + 1, shape.end()});
}

engine::Entries transformers_tensors(const Catalog& catalog, const Hyperparameters& sizes) {
  const Family& family = sizes.family();
  const ModuleNames in_gguf = ModuleNames::in_gguf();
  const ModuleNames on_hub = ModuleNames::usual(family.body_prefix);
  engine::Entries entries;
  std::set<std::string> left;
  for (const TensorInfo& info : catalog.entries().infos) left.insert(info.name);
  for (const Slot& slot : sizes.slots()) {
    for (const char* part : {".weight", ".bias"}) {
      const std::optional<std::size_t> index = catalog.find(in_gguf.module(slot) + part);
      if (!index) continue;
      left.erase(catalog.info(*index).name);
      catalog.require_known(*index);
      StepPtr step = catalog.step(*index);
      if (step->shape() != catalog.info(*index).shape) fail_splits_blocks(step->dtype());
      if (slot.expert >= 0)
        step = unstacked(catalog, *index, slot.expert, sizes.size(keys::kExperts.key));
      if (slot.row->transform != nullptr && !step->shape().empty()) {
        step = slot.row->transform->from_gguf(step, sizes);
      }
      ops::add_translated(entries, catalog, *index, on_hub.module(slot) + part, step);
    }
  }
  if (family.llama_cpp.has_rope_divisors)
    left.erase(gguf::kDivisorsTensor);  // The config has them.
  if (!left.empty()) {
    fail(ErrorCode::TensorUnused, "{}: transformers' {} of {} layers has no place for {}",
         catalog.place(), family.name, sizes.layer_count(),
         listed(std::vector(left.begin(), left.end())));
  }
  return entries;
}

}  // namespace

Checkpoint from_gguf(const Checkpoint& model) {
  const Catalog& catalog = Catalog::of(model);
  const std::string json = gguf::config_json(model);
  const Hyperparameters sizes(*gguf::family_named_in(model.metadata()),
                              formats::Settings::parse(json, model.name()));
  const Model translated(
      catalog.view(described_as_folder(model, json), transformers_tensors(catalog, sizes)));
  // The transforms rely on the shapes that this checks.
  binding::Planner::plan_untouched(translated.checkpoint(), {}, ModelBinder(translated));
  return translated.checkpoint();
}

}  // namespace loadstone::models
