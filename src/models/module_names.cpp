#include "models/module_names.h"

#include <fmt/format.h>

#include <charconv>

#include "models/guesses.h"

namespace loadstone::models {
namespace {

/// The prefix, without its dot, under which one of the names is the row's weight.
std::optional<std::string> prefix_of(const TensorRow& row, std::span<const std::string> names,
                                     std::string_view model_type) {
  const std::string weight = fmt::format("{}.weight", row.hub);
  for (const std::string& name : names) {
    if (!name.ends_with(weight) || bare_name(name, model_type) != weight) continue;
    return name.substr(0, std::max<std::size_t>(name.size() - weight.size(), 1) - 1);
  }
  return std::nullopt;
}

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
    if (!prefix && !row.is_per_layer()) prefix = prefix_of(row, names, model_type);
  }
  // A multimodal model of transformers 4 wraps a whole language model, head and all.
  if (!head && body == "language_model.model") head = "language_model";
  return {false, body.value_or(std::string(body_prefix)), head.value_or("")};
}

std::string ModuleNames::filled(const TensorRow& row, std::string_view layer,
                                std::string_view expert) const {
  const std::string& prefix = row.is_head ? head_ : body_;
  return (prefix.empty() ? "" : prefix + '.') +
         fmt::format(fmt::runtime(is_gguf_ ? row.gguf : row.hub), fmt::arg("layer", layer),
                     fmt::arg("expert", expert));
}

std::string ModuleNames::module(const Slot& slot) const {
  return filled(*slot.row, std::to_string(slot.layer), std::to_string(slot.expert));
}

std::string ModuleNames::glob(const TensorRow& row) const { return filled(row, "*", "*"); }

std::optional<Slot> slot_named(std::span<const TensorRow> rows, std::string_view module,
                               bool is_gguf) {
  for (const TensorRow& row : rows) {
    if (Slot slot{&row}; fits_pattern(is_gguf ? row.gguf : row.hub, module, slot)) return slot;
  }
  return std::nullopt;
}

}  // namespace loadstone::models
