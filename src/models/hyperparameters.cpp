#include "models/hyperparameters.h"

#include <algorithm>

#include "core/messages.h"
#include "models/blocks/keys.h"
#include "models/formula.h"
#include "schemes/config_entries.h"

namespace loadstone::models {
namespace {

using formats::Settings;

// These bound the work that a config can cause.
constexpr std::int64_t kMostLayers = 10'000;
constexpr std::int64_t kMostExpertsInAllLayers = 100'000;

std::string defaults_json(const Family& family) {
  std::string json;
  for (const KeyRow& row : family.keys) {
    if (row.place == KeyPlace::Derived) continue;
    json += fmt::format(R"({}"{}": {})", json.empty() ? "{" : ", ", row.spelling(), row.fallback);
  }
  return json + '}';
}

Settings under_any_spelling(const Settings& object, const KeyRow& row) {
  const bool has_other = !row.other_spelling.empty() && object[row.other_spelling].exists();
  return object[has_other && !object[row.spelling()].exists() ? row.other_spelling
                                                              : row.spelling()];
}

}  // namespace

Hyperparameters::Hyperparameters(const Family& family, const Settings& config)
    : family_(family),
      whole_(config),
      text_(is_multimodal() ? config[schemes::kTextConfig] : config),
      defaults_(Settings::parse(defaults_json(family), config.file())) {}

bool Hyperparameters::is_multimodal() const { return whole_[schemes::kTextConfig].is_set(); }

bool Hyperparameters::is_classifier() const {
  return std::ranges::any_of(whole_["architectures"].items(), [&](const Settings& entry) {
    return entry.text().value_or("").ends_with("ForSequenceClassification");
  });
}

Settings Hyperparameters::given(std::string_view key) const {
  const KeyRow* row = family_.key(key);
  if (row == nullptr || row->place == KeyPlace::Derived) return defaults_[key];
  if (row->place == KeyPlace::Text) return under_any_spelling(text_, *row);
  Settings first =
      row->place == KeyPlace::Rope ? rope_parameters(true)[key] : under_any_spelling(whole_, *row);
  return first.exists() || row->place == KeyPlace::Whole ? first : under_any_spelling(text_, *row);
}

Settings Hyperparameters::operator[](std::string_view key) const {
  Settings value = given(key);
  const KeyRow* row = family_.key(key);
  return value.exists() || row == nullptr ? value : defaults_[row->spelling()];
}

Settings Hyperparameters::or_default(std::string_view key) const {
  Settings value = (*this)[key];
  const KeyRow* row = family_.key(key);
  if (value.is_set() || row == nullptr || !defaults_[row->spelling()].is_set()) return value;
  return defaults_[row->spelling()];
}

std::int64_t Hyperparameters::read_size(const KeyRow& row) const {
  const Settings value = row.place == KeyPlace::Derived ? defaults_[row.key] : (*this)[row.key];
  if (value.is_set()) return *value.integer(row.type == KeyType::Count ? 0 : 1, INT32_MAX);
  if (row.compute != nullptr) return row.compute(*this);
  if (row.formula.empty()) value.refuse("and the model needs it");
  return evaluate(row.formula);
}

std::int64_t Hyperparameters::size_of(const KeyRow& row) const {
  if (const auto known = sizes_.find(&row); known != sizes_.end()) return known->second;
  return sizes_.emplace(&row, read_size(row)).first->second;
}

std::int64_t Hyperparameters::size(std::string_view key, int layer) const {
  const KeyRow* row = family_.key(key);
  if (row == nullptr) defaults_[key].refuse("and the model needs it");
  return layer >= 0 && row->in_layer != nullptr ? row->in_layer(*this, layer) : size_of(*row);
}

std::int64_t Hyperparameters::evaluate(std::string_view formula, int layer) const {
  return models::evaluate(formula, [&](std::string_view key) { return size(key, layer); });
}

Shape Hyperparameters::shape(std::string_view formulas, int layer) const {
  return evaluate_shape(formulas, [&](std::string_view key) { return size(key, layer); });
}

Metadata Hyperparameters::values() const {
  Metadata all;
  for (const KeyRow& row : family_.keys) {
    if (row.key.empty() || row.type == KeyType::Json) continue;
    const Settings value = row.is_whole() ? (*this)[row.key] : or_default(row.key);
    if (!value.is_set() && row.formula.empty() && row.compute == nullptr) continue;
    MetadataValue& entry = all[std::string(row.key)];
    if (row.is_whole()) entry = size(row.key);
    if (row.type == KeyType::Number) entry = *value.number();
    if (row.type == KeyType::Flag) entry = *value.flag();
    if (row.type == KeyType::Text) entry = *value.text();
  }
  return all;
}

/// The older spelling is `rope_theta` with `rope_scaling`, and the newer `rope_parameters`.
Settings Hyperparameters::rope_parameters(bool is_full) const {
  const bool is_unscaled = !is_full && family_.sliding_rope != SlidingRope::Same;
  if (!is_unscaled && !text_["rope_scaling"].is_empty()) return text_["rope_scaling"];
  const std::string_view key = keys::kRopeParameters.key;
  Settings all = text_[key].is_set() ? text_[key] : defaults_[key];
  if (!is_unscaled && !all[kFullAttention].exists() && !all[kSlidingAttention].exists()) return all;
  return all[is_full ? kFullAttention : kSlidingAttention];
}

int Hyperparameters::layer_count() const {
  const std::int64_t count = size(keys::kLayers.key);
  if (count > kMostLayers) (*this)[keys::kLayers.key].integer(1, kMostLayers);
  return static_cast<int>(count);
}

std::vector<bool> Hyperparameters::read_full_layers() const {
  const LayerTypes& rule = family_.layer_types;
  const Settings types = (*this)[keys::kLayerTypes.key];
  std::vector<bool> are_full;
  for (const Settings& type : types.items()) {
    are_full.push_back(type.text() == kFullAttention);
    if (are_full.back() || type.text() == rule.other) continue;
    type.refuse(fmt::format("not {} or {}", kFullAttention, rule.other), ErrorCode::Unsupported);
  }
  if (types.is_set() && std::ssize(are_full) != layer_count()) {
    types.refuse(fmt::format("not a list of {} layers", layer_count()));
  }
  for (int layer = 0; !types.is_set() && layer < layer_count(); ++layer) {
    if (rule.period.empty()) {
      are_full.push_back(rule.is_full == nullptr || rule.is_full(*this, layer));
    } else {
      are_full.push_back(rule.is_full_in(evaluate(rule.period), layer));
    }
  }
  if (rule.ends_full) are_full.back() = true;
  return are_full;
}

bool Hyperparameters::is_full_layer(int layer) const {
  if (full_layers_.empty()) full_layers_ = read_full_layers();
  return layer >= std::ssize(full_layers_) || full_layers_[layer];
}

Hyperparameters Hyperparameters::with_draft_layers(int count) const {
  Hyperparameters result = *this;
  result.draft_layers_ = count;
  return result;
}

int Hyperparameters::expert_count() const {
  if (!family_.has_experts()) return 0;
  (*this)[keys::kExperts.key].integer(0, kMostExpertsInAllLayers / layer_count());
  const std::int64_t experts = size(keys::kExperts.key);
  if (experts != 0 && size(keys::kExpertsUsed.key) > experts) {
    (*this)[keys::kExpertsUsed.key].refuse(fmt::format("and there are {} experts", experts));
  }
  return static_cast<int>(experts);
}

bool Hyperparameters::has(const TensorRow& row, int layer) const {
  if (!row.needs.empty() &&
      !(family_.key(row.needs)->is_whole() ? size(row.needs) != 0 : flag(row.needs))) {
    return false;
  }
  return row.is_in_layer == nullptr || row.is_in_layer(*this, layer);
}

std::vector<Slot> Hyperparameters::slots() const {
  const int experts = expert_count();
  std::vector<Slot> all;
  const auto add = [&](std::span<const TensorRow> rows, int layer) {
    for (const TensorRow& row : rows) {
      if (!has(row, layer)) continue;
      const int repeats = row.is_per_expert() ? experts : 0;
      if (!row.is_per_expert()) all.push_back({&row, layer});
      for (int expert = 0; expert < repeats; ++expert) all.push_back({&row, layer, expert});
    }
  };
  const TensorRows& rows = family_.tensors;
  const auto first = std::ranges::find_if(rows, &TensorRow::is_per_layer);
  const auto end = std::ranges::find_if_not(first, rows.end(), &TensorRow::is_per_layer);
  add({rows.begin(), first}, -1);
  for (int layer = 0; layer < layer_count() + draft_layers_; ++layer) add({first, end}, layer);
  add({end, rows.end()}, -1);
  return all;
}

std::vector<Slot> Hyperparameters::lingering_slots() const {
  std::vector<Slot> all;
  for (const TensorRow& row : family_.tensors) {
    const int end = row.is_per_layer() ? layer_count() : 0;
    for (int layer = row.is_per_layer() ? 0 : -1; row.may_linger && layer < end; ++layer) {
      if (!has(row, layer)) all.push_back({&row, layer});
    }
  }
  return all;
}

bool Hyperparameters::has_bias(const TensorRow& row) const {
  return row.bias == kAlwaysBiased || (!row.bias.empty() && flag(row.bias));
}

}  // namespace loadstone::models
