#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "formats/settings.h"
#include "loadstone/metadata.h"
#include "models/family.h"

namespace loadstone::models {

/// Gives the size that a key stands for.
using SizeOfKey = std::function<std::int64_t(std::string_view key)>;
/// Works out a `KeyRow::formula`.
std::int64_t evaluate(std::string_view formula, const SizeOfKey& size_of);
/// The shape of the row's weight, with `kAnyLength` where the table leaves a length open.
Shape expected_shape(const TensorRow& row, const SizeOfKey& size_of);

/// One module of one model: a row of its table, in one layer and for one expert where it repeats.
struct Slot {
  const TensorRow* row = nullptr;
  int layer = -1;
  int expert = -1;
};

/// A model's config, read through its family's table of keys. A value is checked when it is asked
/// for, and errors name the file and the key.
class Hyperparameters {
 public:
  Hyperparameters(const Family& family, const formats::Settings& config);

  const Family& family() const noexcept { return family_; }
  /// The config of the text model, which is the whole one unless the model is multimodal.
  const formats::Settings& text_config() const noexcept { return text_; }
  bool is_multimodal() const;

  /// The config's value, even null, or else the default. Nothing for a key that the family lacks.
  formats::Settings operator[](std::string_view key) const;
  /// The same, but with the default in place of null.
  formats::Settings or_default(std::string_view key) const;
  /// Throws if the key is null and has no formula.
  std::int64_t size(std::string_view key) const;
  bool flag(std::string_view key) const { return or_default(key).flag().value_or(false); }
  /// Every key that has a value, apart from lists.
  Metadata values() const;

  int layer_count() const;
  /// Every module that the config gives the model, in the order of the table, layer by layer.
  std::vector<Slot> slots() const;
  Shape shape_of(const TensorRow& row) const;
  bool has_bias(const TensorRow& row) const;

 private:
  const Family& family_;
  formats::Settings whole_;
  formats::Settings text_;
  formats::Settings defaults_;
};

}  // namespace loadstone::models
