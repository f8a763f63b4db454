// Gives a model the layout in which mlx-lm holds it.

#include <algorithm>

#include "bind/planner.h"
#include "core/messages.h"
#include "engine/main_dtype.h"
#include "engine/steps/steps.h"
#include "formats/sets/side_files.h"
#include "models/binder.h"
#include "models/blocks/decoder.h"
#include "models/blocks/keys.h"
#include "models/layouts.h"
#include "models/mlx_lm/layout.h"
#include "models/mlx_lm/mlx_lm_config.h"
#include "models/mlx_lm/names.h"
#include "models/pieces.h"
#include "schemes/mlx.h"
#include "schemes/mlx_repack.h"
#include "schemes/plain_codes.h"
#include "schemes/scaled_weight.h"

namespace loadstone::models {
namespace {

using engine::Catalog;
using engine::StepPtr;

void require_mlx_lm_model(const Model& model) {
  if (!model.family()->mlx_lm.has_model) {
    fail(ErrorCode::Unsupported, "{}: mlx-lm has no model for {}", model.catalog().place(),
         model.family()->title);
  }
  if (model.hyperparameters().is_classifier())
    fail(ErrorCode::Unsupported, "{}: mlx-lm has no classifiers", model.catalog().place());
}

/// `text` is a checked model in the standard layout, with nothing that mlx-lm has no place for.
class MlxLmWriter {
 public:
  explicit MlxLmWriter(const Model& text)
      : text_(text),
        sizes_(text.hyperparameters()),
        family_(sizes_.family()),
        dtype_(engine::main_float_dtype(text.checkpoint().infos()).value_or(DType::F32)),
        source_(text.checkpoint().dequantize(
            {.dtype = dtype_, .keep = [&](const TensorInfo& info) { return keeps_codes(info); }})),
        catalog_(Catalog::of(source_)) {}

  MlxLmModel write(bool is_tied) && {
    for (std::size_t i = 0; i < catalog_.size(); ++i) {
      const std::string& name = catalog_.info(i).name;
      const std::optional<Slot> slot = text_.slot_of(name);
      if (!slot) {
        fail(ErrorCode::TensorUnused, "{}: mlx-lm has no place for it", catalog_.describe(i));
      } else if (slot->expert >= 0) {
        if (slot->expert == 0 && !catalog_.is_part(i)) write_stack(*slot, name.ends_with(".bias"));
      } else if (slot->row->role == family_.mlx_lm.split.role) {
        write_split(i, *slot);
      } else if (is_tied && slot->row->role == kHeadRole) {  // It is stored for the embedding.
        write_one(i, {family_.tensor(kEmbeddingRole)});
      } else {
        write_one(i, *slot);
      }
    }
    formats::Description description = catalog_.origin().description;
    description.made_files[std::string(formats::kConfigFile)] =
        config_for_mlx_lm(*source_.side_file(formats::kConfigFile), sizes_, is_tied);
    return {catalog_.view(std::move(description), std::move(entries_)), std::move(slots_)};
  }

 private:
  /// A weight that is split is decoded, and so is an expert with scales that MLX cannot stack. So
  /// is any whose parts have names that no row could account for.
  bool keeps_codes(const TensorInfo& info) const {
    if (info.quantization.empty()) return true;
    if (info.quantization != schemes::kMlx && info.quantization != schemes::kScaledFp8)
      return false;
    const std::optional<Slot> slot = text_.slot_of(info.name);
    if (!slot) return true;
    return slot->expert >= 0 ? info.quantization == schemes::kMlx
                             : slot->row->role != family_.mlx_lm.split.role;
  }

  void write_one(std::size_t index, const Slot& slot) {
    TensorInfo info = catalog_.info(index);
    const StepPtr& step = catalog_.step(index);
    const std::string own = mlx_lm_module(sizes_, std::string(slot.row->hub), slot);
    if (slot.row->is_parameter) {
      info.name = own;
    } else {
      info.name.replace(0, schemes::module_of(info.name).size(), own);
      slots_.emplace(own + ".weight", slot);
    }
    if (is_convolution(*slot.row) && info.shape.size() == 3) {
      entries_.add(info.name, transposed(step));
    } else if (is_shifted_in_mlx_lm(family_, *slot.row)) {
      entries_.add(info.name, engine::cast_step(transformed(step, {kAddOne}, sizes_), info.dtype));
    } else {
      entries_.add(std::move(info), step);
    }
  }

  void write_stack(const Slot& first, bool of_biases) {
    std::vector<StepPtr> experts;
    for (Slot slot = first; slot.expert < sizes_.expert_count(); ++slot.expert) {
      const std::string name = of_biases ? text_.names().bias(slot) : text_.names().weight(slot);
      experts.push_back(catalog_.step(catalog_.index_of(name)));
    }
    const std::string name =
        mlx_lm_module(sizes_, mlx_lm_stack_module(family_, *first.row), first) +
        (of_biases ? ".bias" : ".weight");
    if (!of_biases) slots_.emplace(name, first);
    if (const StepPtr packed = schemes::stacked_mlx_weights(experts))
      return schemes::add_mlx_weight(entries_, name, packed);
    for (StepPtr& expert : experts) {
      if (const schemes::ScaledWeight* weight = schemes::ScaledWeight::of(expert))
        expert = engine::cast_step(schemes::decoded_values(expert, weight->layout()), dtype_);
    }
    const StepPtr stack = stacked(std::move(experts));
    if (stack->dtype() != DType::MXFP4) return entries_.add(name, stack);
    schemes::add_mlx_weight(entries_, name, schemes::mlx_weight_of_blocks(stack, name));
    entries_.scales_changed = true;
  }

  void write_split(std::size_t index, const Slot& slot) {
    const Split& split = *slot.row->split;
    const StepPtr whole = transformed(catalog_.step(index), slot.row->transforms, sizes_);
    const auto add = [&](std::string_view pattern, const Range& rows, const Transforms& changes) {
      const std::string name = mlx_lm_module(sizes_, std::string(pattern), slot) + ".weight";
      entries_.add(name, transformed(piece_of(whole, 0, rows), changes, sizes_));
      slots_.emplace(name, slot);
    };
    const std::int64_t rows = sizes_.evaluate(split.first_rows);
    add(family_.mlx_lm.split.first, {0, rows}, split.first);
    add(family_.mlx_lm.split.second, {rows, whole->shape().front() - rows}, split.second);
  }

  const Model& text_;
  const Hyperparameters& sizes_;
  const Family& family_;
  DType dtype_;
  Checkpoint source_;
  const Catalog& catalog_;
  engine::Entries entries_;
  std::map<std::string, Slot> slots_;
};

}  // namespace

MlxLmModel in_mlx_lm_layout(const Model& stored) {
  require_mlx_lm_model(stored);
  const Model standard = in_standard_layout(stored);
  ModelBinder binder(standard);
  if (binder.lacks_head())
    fail(ErrorCode::Unsupported, "{}: it has no head, and mlx-lm needs one",
         stored.catalog().place());

  // These are held back, since they are untrue if the layout is refused after all.
  std::vector<Warning> warnings;
  const LoadOptions options{.on_warning = [&](const Warning& each) { warnings.push_back(each); }};
  std::vector<Extras> extras = binder.extras();
  extras.push_back({standard.family()->buffers, "tables that it computes for itself"});
  Checkpoint text = without_zero_biases(standard, options);
  for (const Extras& each : extras) {
    const std::size_t before = text.size();
    text = text.filter(!Selector(each.globs));
    if (text.size() == before) continue;
    warnings.push_back({WarningCode::Ignored,
                        fmt::format("{}: mlx-lm gets the text model, and not the {} tensors of {}",
                                    text.name(), grouped(before - text.size()), each.what)});
  }
  binding::Planner::plan_untouched(text, {}, [&](const Scope& root) { binder.check(root); });
  const Model settled(binder.settle_stored_head(text, options));

  const auto stores = [&](std::string_view role) {
    const std::string module = standard.names().module({standard.family()->tensor(role)});
    return !(Scope(settled.checkpoint()) / module).names().empty();
  };
  MlxLmModel result = MlxLmWriter(settled).write(!stores(kEmbeddingRole) || !stores(kHeadRole));
  for (const Warning& warning : warnings) stored.catalog().origin().warn(warning);
  return result;
}

Checkpoint loadable_as_stored(const Model& stored) {
  require_mlx_lm_model(stored);
  const Hyperparameters& sizes = stored.hyperparameters();
  const Family& family = sizes.family();
  const Slot embedding{family.tensor(kEmbeddingRole)};
  const std::string wanted =
      mlx_lm_text_prefix(sizes) + ModuleNames::usual(family.mlx_lm.body_prefix).weight(embedding);
  if (stored.names().weight(embedding) != wanted) {
    fail(ErrorCode::Unsupported, "{}: its names are as in {}, and mlx-lm wants them as in {}",
         stored.catalog().place(), in_quotes(stored.names().weight(embedding)), in_quotes(wanted));
  }
  // mlx-lm takes the size from outside `text_config`, or else from the family's default.
  const std::string_view key = keys::kVocabSize.key;
  const formats::Settings outer = sizes.whole_config()[key];
  const std::string taken = outer.is_set() ? outer.json() : std::string(family.key(key)->fallback);
  if (sizes.is_multimodal() && taken != std::to_string(sizes.size(key))) {
    fail(ErrorCode::Unsupported, "{}: {} is {} in text_config, and mlx-lm takes it to be {}",
         sizes.whole_config().file(), key, sizes.size(key), taken);
  }
  if (!sizes.text_config()[keys::kRopeParameters.key].is_set()) return stored.checkpoint();
  formats::Description description = stored.catalog().origin().description;
  description.made_files[std::string(formats::kConfigFile)] =
      config_with_older_rope(*stored.checkpoint().side_file(formats::kConfigFile), sizes);
  return stored.catalog().view(std::move(description), stored.catalog().entries());
}

}  // namespace loadstone::models
