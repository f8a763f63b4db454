#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "models/model.h"
#include "ops/lora/contents.h"

// Which of a model's tensors some adapters change. The results point into the adapters.

namespace loadstone::lora {

/// One adapter's update of one matrix, with the adapter's strength in its scale.
struct MatchedUpdate {
  std::string_view adapter;  ///< What messages call it.
  Update update;
  int expert = -1;       ///< As in `PlacedUpdate`.
  std::string module{};  ///< The adapter's name for it, if the update is of that whole matrix.

  bool operator==(const MatchedUpdate& other) const {
    return update.a == other.update.a && update.b == other.update.b;
  }
};

/// What becomes of one tensor, in the order of these fields.
struct Change {
  /// The tensor that it starts as: itself, or for a tied weight that is not stored, the other.
  std::string source{};
  const Replacement* replacement = nullptr;
  std::vector<const TrainedRows*> trained_rows{};
  std::vector<std::pair<StepPtr, double>> differences{};  ///< Each with its strength.
  std::vector<MatchedUpdate> updates{};
  std::vector<MatchedUpdate> bias_updates{};  ///< For a bias: the updates of its layer.

  bool operator==(const Change&) const = default;
};

struct Matches {
  std::string place;                      ///< What messages call the adapters.
  std::map<std::string, Change> changes;  ///< By the model's names.
  std::optional<models::Ties> ties;
  bool unties = false;  ///< The config must now say that the head is not tied.
};

/// Reads no data. Throws, naming them, if any of an adapter's tensors matches nothing.
Matches match_adapters(const models::Model& model, std::span<const Adapter> adapters);

}  // namespace loadstone::lora
