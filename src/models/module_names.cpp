#include "models/module_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>

#include "models/blocks/decoder.h"
#include "models/guesses.h"
#include "schemes/scheme.h"

namespace loadstone::models {
namespace {

/// The shortest prefix, without its dot, under which one of the names is the row's weight.
std::optional<std::string> prefix_of(const TensorRow& row, std::span<const std::string> names,
                                     std::string_view model_type, bool takes_any) {
  std::optional<std::string> found;
  for (const std::string_view module : {row.hub, row.in_memory}) {
    const std::string weight = fmt::format(".{}.weight", module);
    for (const std::string& name : names) {
      if (name == weight.substr(1)) return "";
      if (module.empty() || !name.ends_with(weight)) continue;
      std::string prefix = name.substr(0, name.size() - weight.size());
      if (bare_name(name, model_type) == weight.substr(1)) return prefix;
      if (takes_any && (!found || prefix.size() < found->size())) found = std::move(prefix);
    }
  }
  return found;
}

std::string with_numbers(const std::string& prefix, std::string_view pattern,
                         std::string_view layer, std::string_view expert) {
  return (prefix.empty() ? "" : prefix + '.') +
         fmt::format(fmt::runtime(pattern), fmt::arg("layer", layer), fmt::arg("expert", expert));
}

std::string number_or_star(int number) { return number < 0 ? "*" : std::to_string(number); }

/// Fills in the slot's numbers if `name` is the pattern with a number for each placeholder.
bool fits_pattern(std::string_view pattern, std::string_view name, Slot& slot) {
  if (!name.ends_with(pattern.substr(pattern.rfind('}') + 1))) return false;  // The usual case.
  for (std::size_t open = 0; (open = pattern.find('{')) != std::string_view::npos;) {
    if (!name.starts_with(pattern.substr(0, open))) return false;
    int& number = pattern.substr(open).starts_with("{layer}") ? slot.layer : slot.expert;
    const auto [end, fault] =
        std::from_chars(name.data() + open, name.data() + name.size(), number);
    if (fault != std::errc() || number < 0 || number > 999'999) return false;
    name.remove_prefix(end - name.data());
    pattern.remove_prefix(pattern.find('}') + 1);
  }
  return name == pattern;
}

}  // namespace

ModuleNames ModuleNames::found_in(std::span<const std::string> names,
                                  std::span<const TensorRow> rows, std::string_view body_prefix,
                                  std::string_view model_type) {
  std::optional<std::string> body;
  std::optional<std::string> head;
  for (const TensorRow& row : rows) {
    std::optional<std::string>& prefix = row.is_head ? head : body;
    // Only the names of these two are so rare that whatever comes before them is a prefix.
    const bool takes_any =
        !model_type.empty() && (row.role == kEmbeddingRole || row.role == kHeadRole);
    if (!prefix && !row.is_per_layer()) prefix = prefix_of(row, names, model_type, takes_any);
  }
  // A multimodal model of transformers 4 wraps a whole language model, head and all.
  if (!head && body == "language_model.model") head = "language_model";
  return {false, body.value_or(std::string(body_prefix)), head.value_or("")};
}

ModuleNames ModuleNames::usual(const Hyperparameters& model) {
  return usual(model.family().is_causal || model.is_classifier() ? model.family().body_prefix : "");
}

std::string ModuleNames::filled(const TensorRow& row, std::string_view layer,
                                std::string_view expert) const {
  return with_numbers(row.is_head ? head_ : body_, is_gguf_ ? row.gguf : row.hub, layer, expert);
}

std::string ModuleNames::module(const Slot& slot) const {
  return filled(*slot.row, std::to_string(slot.layer), std::to_string(slot.expert));
}

std::string ModuleNames::glob(const TensorRow& row, int layer) const {
  return filled(row, number_or_star(layer), "*");
}

std::string ModuleNames::in_body(std::string_view pattern, int layer) const {
  return with_numbers(body_, pattern, number_or_star(layer), "*");
}

std::string ModuleNames::layer_prefix(std::span<const TensorRow> rows, int layer) const {
  const TensorRow& row = *std::ranges::find_if(rows, &TensorRow::is_per_layer);
  const std::string_view pattern = is_gguf_ ? row.gguf : row.hub;
  return in_body(pattern.substr(0, pattern.find('}') + 2), layer);
}

std::string ModuleNames::without_prefix(std::string name) const {
  for (const std::string* prefix : {&body_, &head_}) {
    if (!prefix->empty() && name.starts_with(*prefix) && name[prefix->size()] == '.') {
      return name.erase(0, prefix->size() + 1);
    }
  }
  return name;
}

std::optional<Slot> slot_of_tensor(std::span<const TensorRow> rows, std::string_view name,
                                   bool is_gguf) {
  const std::string_view module = schemes::module_of(name);
  std::optional<Slot> found;
  for (const TensorRow& row : rows) {
    const std::string_view pattern = is_gguf ? row.gguf : row.hub;
    Slot slot{&row};
    // A parameter may stand in a module that has a row too.
    if (row.is_parameter && fits_pattern(pattern, name, slot)) return slot;
    if (found || row.is_parameter) continue;
    if (fits_pattern(pattern, module, slot) ||
        (is_gguf && row.split && fits_pattern(row.split->unsplit_gguf, module, slot))) {
      found = slot;
    }
  }
  return found;
}

std::optional<int> layer_named(std::string_view pattern, std::string_view name) {
  Slot slot;
  return !pattern.empty() && fits_pattern(pattern, name, slot) ? std::optional(slot.layer)
                                                               : std::nullopt;
}

std::string with_hub_module(std::span<const TensorRow> rows, std::string name) {
  const std::size_t end = schemes::module_of(name).size();
  for (const TensorRow& row : rows) {
    if (row.in_memory.empty()) continue;
    // The two names differ only after any number.
    const std::string_view stored = row.in_memory.substr(row.in_memory.rfind('}') + 1);
    if (!std::string_view(name).substr(0, end).ends_with(stored)) continue;
    return name.replace(end - stored.size(), stored.size(), row.hub.substr(row.hub.rfind('}') + 1));
  }
  return name;
}

}  // namespace loadstone::models
