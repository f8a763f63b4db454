#include "models/hyperparameters.h"

#include <algorithm>
#include <ranges>

#include "core/messages.h"
#include "loadstone/scope.h"
#include "models/common_keys.h"
#include "schemes/config_entries.h"

namespace loadstone::models {
namespace {

using formats::Settings;

// These bound the work that a config can cause.
constexpr std::int64_t kMostLayers = 10'000;
constexpr std::int64_t kMostExpertsInAllLayers = 100'000;

std::vector<std::string_view> split_at(std::string_view text, std::string_view separator) {
  std::vector<std::string_view> parts;
  for (const auto part : std::views::split(text, separator))
    parts.emplace_back(part.begin(), part.end());
  return parts;
}

std::string defaults_json(const Family& family) {
  std::string json;
  for (const KeyRow& row : family.keys) {
    json += fmt::format(R"({}"{}": {})", json.empty() ? "{" : ", ", row.key, row.fallback);
  }
  return json + '}';
}

}  // namespace

std::int64_t evaluate(std::string_view formula, const SizeOfKey& size_of) {
  const std::vector<std::string_view> words = split_at(formula, " ");
  std::int64_t value = size_of(words.front());
  for (std::size_t i = 1; i + 1 < words.size(); i += 2) {
    const std::int64_t operand = size_of(words[i + 1]);
    value = words[i] == "*" ? value * operand : value / operand;
  }
  return value;
}

Shape expected_shape(const TensorRow& row, const SizeOfKey& size_of) {
  Shape shape;
  for (const std::string_view length : split_at(row.shape, ", ")) {
    shape.push_back(length == "any" ? kAnyLength : evaluate(length, size_of));
  }
  return shape;
}

Hyperparameters::Hyperparameters(const Family& family, const Settings& config)
    : family_(family),
      whole_(config),
      text_(is_multimodal() ? config[schemes::kTextConfig] : config),
      defaults_(Settings::parse(defaults_json(family), config.file())) {}

bool Hyperparameters::is_multimodal() const { return whole_[schemes::kTextConfig].is_set(); }

Settings Hyperparameters::operator[](std::string_view key) const {
  if (const KeyRow* row = family_.key(key)) {
    const Settings& config = row->is_outside_text_config ? whole_ : text_;
    if (config[key].exists()) return config[key];
    if (!row->other_spelling.empty() && config[row->other_spelling].exists()) {
      return config[row->other_spelling];
    }
  }
  return defaults_[key];
}

Settings Hyperparameters::or_default(std::string_view key) const {
  const Settings given = (*this)[key];
  return given.is_set() || !defaults_[key].is_set() ? given : defaults_[key];
}

std::int64_t Hyperparameters::size(std::string_view key) const {
  const Settings given = (*this)[key];
  const KeyRow* row = family_.key(key);
  if (given.is_set()) return *given.integer(row->type == KeyType::Count ? 0 : 1, INT32_MAX);
  if (row == nullptr || row->formula.empty()) given.refuse("and the model needs it");
  return evaluate(row->formula, std::bind_front(&Hyperparameters::size, this));
}

Metadata Hyperparameters::values() const {
  Metadata all;
  for (const KeyRow& row : family_.keys) {
    const bool is_whole = row.type == KeyType::Size || row.type == KeyType::Count;
    const Settings value = is_whole ? (*this)[row.key] : or_default(row.key);
    if (row.type == KeyType::List || (!value.is_set() && row.formula.empty())) continue;
    MetadataValue& entry = all[std::string(row.key)];
    if (is_whole) entry = size(row.key);
    if (row.type == KeyType::Number) entry = *value.number();
    if (row.type == KeyType::Flag) entry = *value.flag();
    if (row.type == KeyType::Text) entry = *value.text();
  }
  return all;
}

int Hyperparameters::layer_count() const {
  (*this)[keys::kLayers.key].integer(1, kMostLayers);
  return static_cast<int>(size(keys::kLayers.key));
}

std::vector<Slot> Hyperparameters::slots() const {
  const int layers = layer_count();
  int experts = 0;
  if (family_.has_experts()) {
    (*this)[keys::kExperts.key].integer(0, kMostExpertsInAllLayers / layers);
    experts = static_cast<int>(size(keys::kExperts.key));
    if (experts != 0 && size(keys::kExpertsUsed.key) > experts) {
      (*this)[keys::kExpertsUsed.key].refuse(fmt::format("and there are {} experts", experts));
    }
  }
  const TensorRows& rows = family_.tensors;
  const auto first = std::ranges::find_if(rows, &TensorRow::is_per_layer);
  const auto end = std::ranges::find_if_not(first, rows.end(), &TensorRow::is_per_layer);

  std::vector<Slot> all;
  for (const TensorRow& row : std::span(rows.begin(), first)) all.push_back({&row});
  for (int layer = 0; layer < layers; ++layer) {
    for (const TensorRow& row : std::span(first, end)) {
      if (row.is_in_layer != nullptr && !row.is_in_layer(*this, layer)) continue;
      if (!row.is_per_expert()) all.push_back({&row, layer});
      for (int expert = 0; row.is_per_expert() && expert < experts; ++expert) {
        all.push_back({&row, layer, expert});
      }
    }
  }
  for (const TensorRow& row : std::span(end, rows.end())) all.push_back({&row});
  return all;
}

Shape Hyperparameters::shape_of(const TensorRow& row) const {
  return expected_shape(row, std::bind_front(&Hyperparameters::size, this));
}

bool Hyperparameters::has_bias(const TensorRow& row) const {
  return row.bias == kAlwaysBiased || (!row.bias.empty() && flag(row.bias));
}

}  // namespace loadstone::models
