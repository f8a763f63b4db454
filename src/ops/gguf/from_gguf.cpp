#include "ops/gguf/from_gguf.h"

#include <set>

#include "bind/planner.h"
#include "engine/steps/steps.h"
#include "formats/sets/side_files.h"
#include "loadstone/model_gguf.h"
#include "loadstone/scope.h"
#include "loadstone/text.h"
#include "models/binder.h"
#include "models/blocks/decoder.h"
#include "models/gguf/config_maker.h"
#include "models/gguf/fused_modules.h"
#include "models/layouts.h"
#include "models/pieces.h"
#include "models/tokenizer/tokenizer.h"
#include "ops/gguf/entries.h"
#include "ops/gguf/sentence_modules.h"

namespace loadstone::ops {
namespace {

using engine::Catalog;
using engine::StepPtr;
using models::ModuleNames;
using models::Slot;

/// Gives a GGUF model's tensors the names and the values of the standard layout.
class TensorReader {
 public:
  TensorReader(const Catalog& catalog, const models::Hyperparameters& sizes)
      : catalog_(catalog), sizes_(sizes), on_hub_(ModuleNames::usual(sizes)) {
    for (const TensorInfo& info : catalog.entries().infos) left_.insert(info.name);
  }

  /// `spent` are the tensors that the config and the side files stand for.
  engine::Entries read(const std::vector<std::string>& spent) && {
    for (const std::string& name : spent) left_.erase(name);
    for (const Slot& slot : sizes_.slots()) {
      if (std::ranges::count(spent, in_gguf_.weight(slot)) != 0) continue;
      if (!read_split(slot)) read_one(slot, false);
      if (!slot.row->is_parameter) read_one(slot, true);
    }
    for (const Slot& slot : sizes_.lingering_slots()) lingering_.insert(in_gguf_.weight(slot));
    leave_out("modules that it does not use",
              [&](const std::string& name) { return lingering_.contains(name); });
    leave_out(models::kVisionTower, [](const std::string& name) {
      return name.starts_with("v.") || name.starts_with("mm.");
    });
    if (!left_.empty()) {
      fail(ErrorCode::TensorUnused, "{}: transformers' {} of {} layers has no place for {}",
           catalog_.place(), sizes_.family().name, sizes_.layer_count(),
           listed_folded(std::vector(left_.begin(), left_.end())));
    }
    return std::move(entries_);
  }

 private:
  /// Null if the file lacks it. ggml makes nothing of first axes of length 1, so those may differ
  /// from `wanted`.
  StepPtr take(const std::string& name, const Shape& wanted, const Slot& slot) {
    const std::optional<std::size_t> index = catalog_.find(name);
    if (!index) return nullptr;
    left_.erase(name);
    StepPtr step = whole_rows_of(catalog_, *index);
    const auto fits = [](std::int64_t length, std::int64_t other) {
      return other == kAnyLength || length == other;
    };
    Shape shape = step->shape();
    while (shape.size() > wanted.size() && shape.front() == 1) shape.erase(shape.begin());
    if (shape.size() < wanted.size()) shape.insert(shape.begin(), wanted.size() - shape.size(), 1);
    if (!std::ranges::equal(shape, wanted, fits)) {
      fail(ErrorCode::ShapeMismatch, "{}: its shape is {}, and the metadata makes {} {}",
           catalog_.describe(*index), to_string(step->shape()), slot.row->role, to_string(wanted));
    }
    return engine::reshape_step(step, shape);
  }

  /// The same, undoing transforms. Of a stack it gives the slot's expert.
  StepPtr take(const std::string& name, const Shape& shape, const models::Transforms& transforms,
               const Slot& slot) {
    Shape wanted = transformed_shape(shape, transforms, sizes_);
    if (slot.expert >= 0) wanted.insert(wanted.begin(), sizes_.size(models::keys::kExperts.key));
    const StepPtr step = take(name, wanted, slot);
    if (!step) return nullptr;
    return untransformed(slot.expert < 0 ? step : models::unstacked(step, slot.expert), shape,
                         transforms, sizes_);
  }

  void read_one(const Slot& slot, bool is_bias) {
    const std::string name = is_bias ? in_gguf_.bias(slot) : in_gguf_.weight(slot);
    const std::optional<std::size_t> index = catalog_.find(name);
    if (!index) return read_fused(slot, is_bias);  // The binder names all that are missing.
    Shape shape = sizes_.shape_of(slot);
    if (is_bias) shape.resize(1);
    const StepPtr step =
        take(name, shape, is_bias ? of_bias(slot.row->transforms) : slot.row->transforms, slot);
    add_translated(entries_, catalog_, *index, is_bias ? on_hub_.bias(slot) : on_hub_.weight(slot),
                   step);
  }

  bool read_split(const Slot& slot) {
    if (!slot.row->split) return false;
    const models::Split& split = *slot.row->split;
    const auto weight_of = [&](std::string_view module) {
      return in_gguf_.in_body(module, slot.layer) + ".weight";
    };
    const Shape shape = sizes_.shape_of(slot);
    StepPtr step = take(weight_of(split.unsplit_gguf), shape, slot);
    if (!step) {
      const std::int64_t rows = sizes_.evaluate(split.first_rows);
      const StepPtr first = take(in_gguf_.weight(slot), {rows, shape.back()}, split.first, slot);
      const StepPtr second = take(weight_of(split.second_gguf),
                                  {shape.front() - rows, shape.back()}, split.second, slot);
      if (!first || !second) return true;
      step = untransformed(models::joined({first, second}, 0), shape, slot.row->transforms, sizes_);
    }
    entries_.add(on_hub_.weight(slot), step);
    return true;
  }

  void read_fused(const Slot& slot, bool is_bias) {
    const auto* fused = models::gguf::fused_module_with(slot.row->role);
    if (fused == nullptr) return;
    const std::string name =
        in_gguf_.in_body(fused->gguf, slot.layer) + (is_bias ? ".bias" : ".weight");
    if (!catalog_.find(name)) return;
    Shape shape = sizes_.shape_of(slot);
    if (is_bias) shape.resize(1);
    Shape all = shape;
    Range own{0, shape.front()};
    all.front() = 0;
    for (const std::string_view role : fused->roles) {
      const models::TensorRow* row = sizes_.family().tensor(role);
      if (row == slot.row) own.start = all.front();
      if (row != nullptr) all.front() += sizes_.shape_of({row, slot.layer}).front();
    }
    entries_.add(
        is_bias ? on_hub_.bias(slot) : on_hub_.weight(slot),
        untransformed(models::piece_of(take(name, all, {}, slot), 0, own), shape,
                      is_bias ? of_bias(slot.row->transforms) : slot.row->transforms, sizes_));
  }

  template <class Test>
  void leave_out(std::string_view what, Test is_one) {
    const std::size_t count = std::erase_if(left_, is_one);
    if (count == 0) return;
    catalog_.origin().warn(
        {WarningCode::Ignored,
         fmt::format("{}: transformers gets the text model, and not the {} tensors of {}",
                     catalog_.place(), grouped(count), what)});
  }

  const Catalog& catalog_;
  const models::Hyperparameters& sizes_;
  const ModuleNames in_gguf_ = ModuleNames::in_gguf();
  const ModuleNames on_hub_;
  std::set<std::string> left_;
  std::set<std::string> lingering_;
  engine::Entries entries_;
};

/// The model's description, with the files of a folder in place of its metadata.
formats::Description described_as_folder(const Checkpoint& model, formats::MadeFiles files) {
  formats::Description description = Catalog::of(model).origin().description;
  description.gguf_metadata = std::make_shared<Metadata>(std::exchange(description.metadata, {}));
  description.needs_f32 = nullptr;
  description.forget_side_files();
  description.family.clear();
  description.made_files = std::move(files);
  description.deferred_files =
      models::tokenizer::tokenizer_files(model.metadata(), model.name(), description.limits);
  return description;
}

}  // namespace

Checkpoint standard_from_gguf(const Checkpoint& model) {
  const Catalog& catalog = Catalog::of(model);
  models::gguf::MadeConfig config = models::gguf::make_config(model);
  for (const Warning& warning : config.warnings) catalog.origin().warn(warning);
  const models::Hyperparameters sizes = config.hyperparameters(model.name());
  formats::MadeFiles files =
      sentence_module_files(model, sizes, config.pooling, config.spent_tensors);
  files.emplace(formats::kConfigFile, std::move(config.json));
  const models::Model standard(
      catalog.view(described_as_folder(model, std::move(files)),
                   TensorReader(catalog, sizes).read(config.spent_tensors)));
  binding::Planner::plan_untouched(standard.checkpoint(), {}, models::ModelBinder(standard, true));
  return standard.checkpoint();
}

}  // namespace loadstone::ops

loadstone::Checkpoint loadstone::models::from_gguf(const Checkpoint& model) {
  return in_hub_layout(Model(ops::standard_from_gguf(model)));
}
