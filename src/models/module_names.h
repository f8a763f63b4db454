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
  /// With the prefixes that these tensors have, or else the usual ones.
  static ModuleNames found_in(std::span<const std::string> names, std::span<const TensorRow> rows,
                              std::string_view body_prefix, std::string_view model_type = {});

  /// `model.layers.0.mlp.up_proj`. In GGUF, all the experts of a layer have one name.
  std::string module(const Slot& slot) const;
  std::string weight(const Slot& slot) const { return module(slot) + ".weight"; }
  std::string bias(const Slot& slot) const { return module(slot) + ".bias"; }
  /// The row's module with `*` for each number.
  std::string glob(const TensorRow& row) const;
  /// The prefix of all modules but the head, which may be empty.
  const std::string& body() const noexcept { return body_; }

 private:
  ModuleNames(bool is_gguf, std::string body, std::string head)
      : is_gguf_(is_gguf), body_(std::move(body)), head_(std::move(head)) {}

  std::string filled(const TensorRow& row, std::string_view layer, std::string_view expert) const;

  bool is_gguf_;
  std::string body_;
  std::string head_;
};

/// Which module of these rows has this name, in GGUF or else bare. Nothing if none has.
std::optional<Slot> slot_named(std::span<const TensorRow> rows, std::string_view module,
                               bool is_gguf);

}  // namespace loadstone::models
