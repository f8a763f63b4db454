#pragma once

#include <optional>
#include <string>

#include "engine/lora/model_names.h"

namespace loadstone::engine {

/// A language model's token embedding and its head. A tied model may store only one of them.
struct Vocabulary {
  std::string embedding;
  std::string head;  ///< Empty if the model has none, or none of a name that is known.
  bool is_tied = false;
  /// Whether a loader would tie them, as the config stands. Some do unless it says otherwise.
  bool may_be_tied = false;
  bool can_be_untied = false;
};

/// Nothing if the model has no token embedding.
std::optional<Vocabulary> find_vocabulary(const Catalog& model, const ModelNames& names);

/// Whether a module of this name is an embedding in the models that are known.
bool is_embedding_name(std::string_view module);

}  // namespace loadstone::engine
