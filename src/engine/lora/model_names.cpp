#include "engine/lora/model_names.h"

#include <algorithm>
#include <array>

#include "core/messages.h"

namespace loadstone::engine {

ModelNames::ModelNames(const Catalog& model) : model_(model) {
  if (const auto config = model.origin().config()) {
    model_type_ = (*config)["model_type"].text().value_or("");
  }
  for (std::size_t i = 0; i < model.size(); ++i) by_bare_name_.emplace(bare(model.info(i).name), i);
}

std::string ModelNames::bare(std::string name) const {
  // An encoder with a head is mostly named for its type, as in `bert.encoder`.
  const std::array<std::string_view, 5> wrappers{"model", "language_model", "transformer",
                                                 "roberta", model_type_};
  std::size_t start = 0;
  for (std::size_t dot = name.find('.'); dot != std::string::npos; dot = name.find('.', start)) {
    if (std::ranges::count(wrappers, std::string_view(name).substr(start, dot - start)) == 0) break;
    start = dot + 1;
  }
  name.erase(0, start);
  // Files have this level, and newer versions of transformers do not.
  constexpr std::string_view kTower = "vision_tower.";
  constexpr std::string_view kLevel = "vision_model.";
  if (name.starts_with(kTower) &&
      std::string_view(name).substr(kTower.size()).starts_with(kLevel)) {
    name.erase(kTower.size(), kLevel.size());
  }
  return name;
}

std::optional<std::string> ModelNames::find(const std::string& name) const {
  if (model_.find(name)) return name;
  std::vector<std::string> found;
  for (auto [entry, end] = by_bare_name_.equal_range(bare(name)); entry != end; ++entry) {
    found.push_back(model_.info(entry->second).name);
  }
  if (found.size() > 1) {
    fail(ErrorCode::DuplicateName, "{}: the adapter's {} could be any of {}", model_.place(),
         in_quotes(name), listed(found));
  }
  return found.empty() ? std::nullopt : std::optional(found.front());
}

std::string ModelNames::hint_for(const std::string& name) const {
  if (model_.find("token_embd.weight")) {
    return "; it has llama.cpp's names, so merge into its from_gguf view";
  }
  std::vector<std::string_view> names;
  for (const TensorInfo& info : model_.entries().infos) names.emplace_back(info.name);
  return did_you_mean(name, names);
}

}  // namespace loadstone::engine
