#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "models/hyperparameters.h"

namespace loadstone::models {

/// What one checkpoint calls the modules of a table.
class ModuleNames {
 public:
  static ModuleNames in_gguf() { return {true, "", ""}; }
  /// As transformers saves a text-only model whose body has this prefix.
  static ModuleNames usual(std::string_view body_prefix) {
    return {false, std::string(body_prefix), ""};
  }
  /// The same for this model. An encoder has a prefix only beside a classifier.
  static ModuleNames usual(const Hyperparameters& model);
  /// With the prefixes that these tensors have, or else the usual ones. With a `model_type`, the
  /// model is known to be there, and may have any prefix.
  static ModuleNames found_in(std::span<const std::string> names, std::span<const TensorRow> rows,
                              std::string_view body_prefix, std::string_view model_type = {});

  /// `model.layers.0.mlp.up_proj`, or the whole name of a parameter. In GGUF, all the experts of a
  /// layer have one name.
  std::string module(const Slot& slot) const;
  std::string weight(const Slot& slot) const {
    return module(slot) + (slot.row->is_parameter ? "" : ".weight");
  }
  std::string bias(const Slot& slot) const { return module(slot) + ".bias"; }
  /// The row's module with `*` for each number, or with this layer's if it is not negative.
  std::string glob(const TensorRow& row, int layer = -1) const;
  /// A name in the manner of `TensorRow::hub` or `gguf`, in this layer, or with `*` for -1.
  std::string in_body(std::string_view pattern, int layer) const;
  /// `model.layers.3.`
  std::string layer_prefix(std::span<const TensorRow> rows, int layer) const;
  /// The prefix of all modules but the head, which may be empty.
  const std::string& body() const noexcept { return body_; }
  /// Without the prefix of the body or of the head.
  std::string without_prefix(std::string name) const;

 private:
  ModuleNames(bool is_gguf, std::string body, std::string head)
      : is_gguf_(is_gguf), body_(std::move(body)), head_(std::move(head)) {}

  std::string filled(const TensorRow& row, std::string_view layer, std::string_view expert) const;

  bool is_gguf_;
  std::string body_;
  std::string head_;
};

/// Which module of these rows has a tensor of this name, in GGUF or else bare. Nothing if none has.
std::optional<Slot> slot_of_tensor(std::span<const TensorRow> rows, std::string_view name,
                                   bool is_gguf);
/// The layer for which the pattern gives this name.
std::optional<int> layer_named(std::string_view pattern, std::string_view name);
/// If the tensor's module has its name in transformers' memory, it gets the Hub's.
std::string with_hub_module(std::span<const TensorRow> rows, std::string name);

}  // namespace loadstone::models
