#include "ops/diff/as_model.h"

#include <algorithm>
#include <map>
#include <utility>

#include "core/messages.h"
#include "models/binder.h"
#include "models/gguf/config_maker.h"
#include "models/layouts.h"
#include "ops/gguf/from_gguf.h"
#include "ops/values/decoding.h"

namespace loadstone::ops {
namespace {

using engine::Catalog;
using models::Model;

Model translated_from_gguf(const Model& stored, JobWarnings& warnings) {
  const Checkpoint& file = stored.checkpoint();
  if (stored.family() == nullptr) {
    fail(ErrorCode::Unsupported,
         "{}: --as-model cannot translate it, since its architecture {} is none that `loadstone "
         "architectures` lists",
         file.name(), in_quotes(stored.architecture().value_or("")));
  }
  const std::vector<std::string> spent = models::gguf::make_config(file).spent_tensors;
  if (!spent.empty()) {
    warnings.warn("{}: not compared, since a folder has them in its config or side files: {}",
                  file.name(), listed(spent));
  }
  return Model(standard_from_gguf(file));
}

/// Two GGUF models are in one convention as they are. Any other model gets the standard layout.
Model in_layout_for_diff(const Model& stored, const Model& other, const std::stop_token& stop,
                         JobWarnings& warnings) {
  if (stored.is_gguf()) return other.is_gguf() ? stored : translated_from_gguf(stored, warnings);
  stored.config();  // A broken one must not pass for that of an unknown family.
  Checkpoint view = without_zero_biases(
      stored, {.stop = stop, .on_warning = [&](const Warning& each) { warnings.report(each); }});
  // A file without its config, or a look-alike, must be laid out as the other side is.
  if (stored.family() == nullptr && other.family() != nullptr)
    view = models::as_family(view, other.family()->name);
  view = with_scales_applied(with_conv1d_restored(Model(view), DType::F32, {}));
  return in_standard_layout(Model(view));
}

/// Each tensor's bare name. One that several tensors have stands for none of them.
std::map<std::string, std::optional<std::string>> by_bare_name(const Model& model) {
  std::map<std::string, std::optional<std::string>> names;
  for (const TensorInfo& info : model.checkpoint().infos()) {
    const auto [entry, is_new] = names.try_emplace(model.bare(info.name), info.name);
    if (!is_new) entry->second.reset();
  }
  return names;
}

/// GGUF holds some values as `1 + weight` or `-exp(weight)`, and lacks rows that a model never
/// reads. This takes a folder's values there and back, so that it equals its own GGUF exactly.
Checkpoint as_gguf_gives_back(const Model& folder, const Model& translated, JobWarnings& warnings) {
  using enum models::Transform::Kind;
  const Catalog& catalog = folder.catalog();
  engine::Entries entries = catalog.entries();
  for (std::size_t i = 0; i < catalog.size(); ++i) {
    const TensorInfo& info = catalog.info(i);
    const std::optional<models::Slot> slot = translated.slot_of(folder.bare(info.name));
    if (!slot || info.name != folder.names().weight(*slot)) continue;
    models::Transforms lossy = slot->row->transforms;
    std::erase_if(lossy, [](const models::Transform& each) {
      return each.kind != AddOne && each.kind != NegateExponential && each.kind != DropRows;
    });
    const std::optional<std::size_t> twin =
        translated.catalog().find(translated.names().weight(*slot));
    if (lossy.empty() || !twin || translated.catalog().info(*twin).shape != info.shape ||
        dtype_info(info.dtype).kind != DTypeKind::Float) {
      continue;
    }
    const models::Hyperparameters& sizes = translated.hyperparameters();
    if (const auto drop = std::ranges::find(lossy, DropRows, &models::Transform::kind);
        drop != lossy.end()) {
      warnings.warn(
          "{}: its first {} rows are not compared, since the model never reads them and GGUF lacks "
          "them",
          catalog.describe(i), sizes.evaluate(drop->sizes));
    }
    entries.steps[i] =
        untransformed(transformed(catalog.step(i), lossy, sizes), info.shape, lossy, sizes);
    entries.infos[i] = engine::info_of(info.name, *entries.steps[i]);
  }
  return catalog.view(std::move(entries));
}

/// Evens out what two files of one model may differ in: this drops the buffers that the other side
/// lacks, and adds a tied head or embedding that only the other side stores.
Model with_same_tensors(const Model& model, const Model& other, JobWarnings& warnings) {
  const auto names_of_other = by_bare_name(other);
  const auto is_in_other = [&](const std::string& name) {
    return names_of_other.contains(model.bare(name));
  };
  const Catalog& catalog = model.catalog();
  const Selector is_buffer(model.family() ? model.family()->buffers : std::vector<std::string>());
  engine::Entries entries;
  std::vector<std::string> buffers;
  for (std::size_t i = 0; i < catalog.size(); ++i) {
    if (is_buffer(catalog.info(i)) && !is_in_other(catalog.info(i).name)) {
      buffers.push_back(catalog.info(i).name);
    } else {
      entries.add(catalog.info(i), catalog.step(i));
    }
  }
  if (!buffers.empty()) {
    warnings.warn("{}: not compared, since they are buffers and no weights: {}", catalog.place(),
                  listed_folded(buffers));
  }
  if (const std::optional<models::Ties> ties = model.ties(); ties && ties->is_tied) {
    for (const auto& [absent, twin] :
         {std::pair(ties->head, ties->embedding), std::pair(ties->embedding, ties->head)}) {
      const std::optional<std::size_t> index = catalog.find(twin);
      if (index && !absent.empty() && !catalog.find(absent) && is_in_other(absent))
        entries.add(absent, catalog.step(*index));
    }
  }
  return Model(catalog.view(std::move(entries)));
}

/// Gives B's tensors A's names, where the two differ only by the prefixes that wrap a model.
Checkpoint with_names_of(const Model& a, const Model& b) {
  const auto names_of_a = by_bare_name(a);
  const auto names_of_b = by_bare_name(b);
  return b.checkpoint().rename([&](const std::string& name) {
    const std::string bare = b.bare(name);
    const auto twin = names_of_a.find(bare);
    const bool is_clear = twin != names_of_a.end() && twin->second && names_of_b.at(bare) &&
                          !a.checkpoint().contains(name) && !b.checkpoint().contains(*twin->second);
    return is_clear ? *twin->second : name;
  });
}

Checkpoint without_metadata(const Checkpoint& view) {
  const Catalog& catalog = Catalog::of(view);
  formats::Description description = catalog.origin().description;
  description.metadata.clear();
  return catalog.view(std::move(description), catalog.entries());
}

}  // namespace

DiffSides in_one_convention(const DiffSides& stored, const std::stop_token& stop,
                            JobWarnings& warnings) {
  const Model stored_a(stored.a);
  const Model stored_b(stored.b);
  const Model standard_a = in_layout_for_diff(stored_a, stored_b, stop, warnings);
  const Model standard_b = in_layout_for_diff(stored_b, stored_a, stop, warnings);
  const auto facing_gguf = [&](const Model& folder, const Model& translated) {
    return Model(without_metadata(as_gguf_gives_back(folder, translated, warnings)));
  };
  const bool translates = stored_a.is_gguf() != stored_b.is_gguf();
  const Model a =
      translates && stored_b.is_gguf() ? facing_gguf(standard_a, standard_b) : standard_a;
  const Model b =
      translates && stored_a.is_gguf() ? facing_gguf(standard_b, standard_a) : standard_b;
  const Model whole_a = with_same_tensors(a, b, warnings);
  const DiffSides sides{whole_a.checkpoint(),
                        with_names_of(whole_a, with_same_tensors(b, a, warnings))};
  warnings.report_all_of(sides.a);
  warnings.report_all_of(sides.b);
  return sides;
}

}  // namespace loadstone::ops
