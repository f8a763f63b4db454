#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "io/store.h"
#include "loadstone/checkpoint.h"

// Views of a model with the tokenizer of another folder, as docs/tokenizers.md describes them.

namespace loadstone::ops {

/// `merged` with the tokenizer, chat templates, generation config and processor that were saved in
/// an adapter's `folder`, and a warning that names those which differ from its own. An adapter with
/// no folder has no store there. `adapter` is what messages call it, and `new_vocabulary_size` is
/// set if it has resized the model.
Checkpoint with_tokenizer_of_adapter(const Checkpoint& merged, const io::Place& folder,
                                     std::string_view adapter,
                                     std::optional<std::int64_t> new_vocabulary_size);

/// Where the files lie that `with_tokenizer_of_adapter` would take. Nothing if it would take none.
std::optional<io::Place> folder_of_other_tokenizer(const Checkpoint& base, const io::Place& folder);

/// A view that takes no adapter's tokenizer, because `with_chosen_tokenizer` is to follow.
Checkpoint awaiting_chosen_tokenizer(const Checkpoint& model);

/// `model` with the tokenizer in `folder`, and any chat templates and generation config there.
/// Throws if the folder has no tokenizer.
Checkpoint with_chosen_tokenizer(const Checkpoint& model, const io::Place& folder);
/// The same for a GGUF model of any architecture, whose metadata holds them.
Checkpoint gguf_with_chosen_tokenizer(const Checkpoint& model, const io::Place& folder);

}  // namespace loadstone::ops
