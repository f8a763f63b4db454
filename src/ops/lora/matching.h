#pragma once

#include <map>
#include <optional>
#include <string>

#include "models/model.h"
#include "ops/lora/contents.h"

// Which of a model's tensors an adapter changes. The results point into the adapter.

namespace loadstone::lora {

/// What becomes of one tensor: first any replacement, and then any update.
struct Change {
  /// The tensor that it starts as: itself, or for a tied weight that is not stored, the other.
  std::string source{};
  const Replacement* replacement = nullptr;
  const Update* update = nullptr;
  const Update* bias_update = nullptr;  ///< For a bias: the update of its layer.

  bool does_the_same_as(const Change& other) const {
    return replacement == other.replacement && update == other.update;
  }
};

struct Matches {
  std::map<std::string, Change> changes;  ///< By the model's names.
  std::optional<models::Ties> ties;
  bool unties = false;  ///< The config must now say that the head is not tied.
};

/// Reads no data. Throws, naming them, if any of the adapter's tensors matches nothing.
Matches match_adapter(const models::Model& model, const AdapterContents& adapter);

}  // namespace loadstone::lora
