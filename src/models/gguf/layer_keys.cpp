#include <ranges>

#include "models/gguf/layer_keys.h"

#include "core/messages.h"
#include "models/blocks/keys.h"
#include "models/gguf/config_maker.h"
#include "models/gguf/key_writer.h"
#include "models/rope.h"

namespace loadstone::models::gguf {
namespace {

bool has_windows(const Family& family) {
  return family.layer_types.other == kSlidingAttention && family.key(keys::kWindow.key) != nullptr;
}

std::string_view period_key(const Family& family) {
  return has_windows(family) ? kWindowPattern : "full_attention_interval";
}

int full_layer_count(const Hyperparameters& model) {
  int count = 0;
  for (int layer = 0; layer < model.layer_count(); ++layer)
    count += model.is_full_layer(layer) ? 1 : 0;
  return count;
}

bool has_period(const Hyperparameters& model, std::int64_t period) {
  for (int layer = 0; layer < model.layer_count(); ++layer) {
    if (model.is_full_layer(layer) != model.family().layer_types.is_full_in(period, layer))
      return false;
  }
  return true;
}

void write_period(KeyWriter& file) {
  const Hyperparameters& model = file.model();
  if (has_period(model, file.llama_cpp().period)) return;
  for (int period = 1; period <= model.layer_count() + 1; ++period) {
    if (has_period(model, period)) return file.set_size(period_key(model.family()), period);
  }
  file.refuse("layer_types is irregular", "makes every n-th layer a full one");
}

void write_sliding_flags(KeyWriter& file) {
  MetadataValue::List slides;
  for (int layer = 0; layer < file.model().layer_count(); ++layer) {
    slides.emplace_back(!file.model().is_full_layer(layer));
  }
  file.set(kWindowPattern, std::move(slides));
}

/// The keys of a window that llama.cpp ignores are written for the way back.
void write_unapplied_window(KeyWriter& file) {
  const Hyperparameters& model = file.model();
  const std::int64_t window = window_of(model);
  if (window >= model.size(keys::kPositions.key) && rope_of(model, false) == rope_of(model, true))
    return;
  file.warn_or_refuse(file.llama_cpp().ignores_windows,
                      fmt::format("sliding_window is {} and in use", window),
                      "has no windows, and attends to all of a longer text");
  file.set_size(kWindow, window);
  if (full_layer_count(model) != 0) write_sliding_flags(file);
}

}  // namespace

void write_layer_types(KeyWriter& file) {
  const Hyperparameters& model = file.model();
  const InLlamaCpp& facts = file.llama_cpp();
  const bool are_all_full = full_layer_count(model) == model.layer_count();
  if (!has_windows(model.family())) {
    if (facts.period != 0) write_period(file);
    return;
  }
  if (are_all_full && facts.needs_window) file.refuse("no layer slides", "needs one that does");
  if (are_all_full) return;
  if (facts.period == 0) return write_unapplied_window(file);
  if (std::ranges::none_of(std::views::iota(0, model.layer_count()),
                           [&](int layer) { return model.is_full_layer(layer); }))
    file.warn("every layer slides", "may abort without a full one");
  file.set_size(kWindow, window_of(model));
  write_sliding_rope(file);
  (facts.lists_layer_types ? write_sliding_flags : write_period)(file);
}

void read_layer_types(ConfigMaker& config) {
  const Family& family = config.family();
  const InLlamaCpp& facts = family.llama_cpp;
  const ModelKeys& file = config.file();
  if (facts.period == 0 && !facts.ignores_windows) return;

  bool has_other_layers = true;
  if (has_windows(family)) {
    has_other_layers = file.number(kWindow).value_or(0) != 0 || facts.needs_window;
    if (file.has(kWindow)) config[keys::kWindow.key] = file.size(kWindow);
    if (!has_other_layers && facts.period == 0) config[keys::kWindow.key] = nullptr;
  }
  const std::string_view key = period_key(family);
  const std::string_view list_key = has_windows(family) ? key : "attention.recurrent_layers";
  std::vector<std::int64_t> are_other = file.list(list_key);
  if (!are_other.empty() && has_other_layers) {
    if (std::ssize(are_other) < config.layer_count())
      file.refuse(list_key, "not a flag for each layer");
    are_other.resize(config.layer_count());  // Any more are of draft layers.
    file.pass_over(key);
  } else if (facts.period != 0) {
    const std::int64_t period = has_other_layers ? file.size(key, facts.period) : 1;
    if (family.key(family.layer_types.period) != nullptr)
      config[family.layer_types.period] = period;
    are_other.resize(config.layer_count());
    for (int layer = 0; layer < config.layer_count(); ++layer) {
      are_other[layer] = family.layer_types.is_full_in(period, layer) ? 0 : 1;
    }
  }
  for (const std::int64_t is_other : are_other) {
    config[keys::kLayerTypes.key].push_back(is_other != 0 ? family.layer_types.other
                                                          : kFullAttention);
  }
}

}  // namespace loadstone::models::gguf
