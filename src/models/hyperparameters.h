#pragma once

#include <cstdint>
#include <map>
#include <string_view>
#include <vector>

#include "formats/settings.h"
#include "loadstone/metadata.h"
#include "models/family.h"

namespace loadstone::models {

/// One module of one model: a row of its table, in one layer and for one expert where it repeats.
struct Slot {
  const TensorRow* row = nullptr;
  int layer = -1;
  int expert = -1;
};

/// A model's config, read through its family's table of keys. A value is checked when it is asked
/// for, and errors name the file and the key. One thread uses it at a time.
class Hyperparameters {
 public:
  Hyperparameters(const Family& family, const formats::Settings& config);
  /// For another part of a multimodal model, whose keys are under `part` in the config.
  Hyperparameters(const Family& family, const formats::Settings& config, std::string_view part)
      : Hyperparameters(family, config) {
    text_ = config[part];
  }

  const Family& family() const noexcept { return family_; }
  const formats::Settings& whole_config() const noexcept { return whole_; }
  /// The config of the text model, which is the whole one unless the model is multimodal.
  const formats::Settings& text_config() const noexcept { return text_; }
  bool is_multimodal() const;
  /// Whether the config's class gives scores for a whole text.
  bool is_classifier() const;

  /// The config's own value, if it has one. Nothing for a key that the family lacks.
  formats::Settings given(std::string_view key) const;
  /// That value, even null, or else the default.
  formats::Settings operator[](std::string_view key) const;
  /// The same, but with the default in place of null.
  formats::Settings or_default(std::string_view key) const;
  /// Throws if the key is null and has no formula. `layer` matters only where layers differ.
  std::int64_t size(std::string_view key, int layer = -1) const;
  /// The same for one of the family's rows, which needs no key.
  std::int64_t size_of(const KeyRow& row) const;
  bool flag(std::string_view key) const { return or_default(key).flag().value_or(false); }
  std::int64_t evaluate(std::string_view formula, int layer = -1) const;
  Shape shape(std::string_view formulas, int layer = -1) const;
  /// Every key that has a value, apart from lists and objects.
  Metadata values() const;

  /// The object that describes the rope of the full layers, or of the others. It may hold nothing.
  formats::Settings rope_parameters(bool is_full) const;

  /// Without any draft layers.
  int layer_count() const;
  /// A draft layer is full.
  bool is_full_layer(int layer) const;
  int draft_layers() const noexcept { return draft_layers_; }
  /// Only the tensors tell whether a checkpoint still has its draft layers.
  Hyperparameters with_draft_layers(int count) const;
  int expert_count() const;

  bool has(const TensorRow& row, int layer) const;
  /// Every module that the config gives the model, in the order of the table, layer by layer.
  std::vector<Slot> slots() const;
  /// The modules that the config does not give the model, and that some files store all the same.
  std::vector<Slot> lingering_slots() const;
  Shape shape_of(const Slot& slot) const { return shape(slot.row->shape, slot.layer); }
  bool has_bias(const TensorRow& row) const;

 private:
  std::int64_t read_size(const KeyRow& row) const;
  std::vector<bool> read_full_layers() const;

  const Family& family_;
  formats::Settings whole_;
  formats::Settings text_;
  formats::Settings defaults_;
  int draft_layers_ = 0;
  // Both are filled in as they are asked for, since a model may have 100,000 modules.
  mutable std::map<const KeyRow*, std::int64_t> sizes_;
  mutable std::vector<bool> full_layers_;
};

}  // namespace loadstone::models
