#include "ops/lora/classifier_head.h"

#include <algorithm>

#include "core/messages.h"
#include "formats/sets/side_files.h"
#include "models/blocks/decoder.h"
#include "models/config_edits.h"
#include "models/model.h"

namespace loadstone::lora {

Checkpoint with_classifier_of(const Checkpoint& base, const AdapterContents& adapter) {
  if (!adapter.classifies_texts) return base;
  const models::Model model(base);
  if (model.family() == nullptr || model.is_gguf() || !model.config()) return base;
  const models::Family& family = *model.family();
  const models::TensorRow* row = family.tensor(models::kClassifierRole);
  const std::string scores = std::string(row != nullptr ? row->hub : "score") + ".weight";
  const auto own = adapter.replacements.find(scores);
  if (own == adapter.replacements.end() || own->second.values->shape().size() != 2 ||
      model.find(scores) || model.hyperparameters().is_multimodal()) {
    return base;
  }

  const Catalog& catalog = model.catalog();
  const bool lacks_prefix = model.names().body().empty();
  std::vector<std::string> other_heads;
  for (const models::Extras& extras : family.extras)
    other_heads.insert(other_heads.end(), extras.globs.begin(), extras.globs.end());
  const Selector is_other_head(other_heads);
  std::vector<std::string> left_out;
  engine::Entries entries;
  entries.inherit_changes(catalog.entries());
  for (std::size_t i = 0; i < catalog.size(); ++i) {
    TensorInfo info = catalog.info(i);
    const std::optional<models::Slot> slot = model.slot_of(info.name);
    if (slot ? slot->row->role == models::kHeadRole : is_other_head(info)) {
      left_out.push_back(info.name);
      continue;
    }
    if (lacks_prefix && !(slot && slot->row->is_head))
      info.name = fmt::format("{}.{}", family.body_prefix, info.name);
    entries.add(std::move(info), catalog.step(i));
  }
  const std::string head = scores.substr(0, scores.find('.') + 1);
  for (const auto& [name, replacement] : adapter.replacements) {
    if (name.starts_with(head)) entries.add(name, replacement.values);
  }
  if (!left_out.empty()) {
    catalog.origin().warn(
        {WarningCode::Ignored,
         fmt::format("{}: it makes the model a classifier, which has no place for {}",
                     adapter.place, listed(left_out, 3))});
  }
  formats::Description description = catalog.origin().description;
  description.made_files[std::string(formats::kConfigFile)] = models::config_of_classifier(
      *base.side_file(formats::kConfigFile), family, own->second.values->shape().front());
  return catalog.view(std::move(description), std::move(entries));
}

}  // namespace loadstone::lora
