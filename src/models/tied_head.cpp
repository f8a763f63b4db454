#include "models/tied_head.h"

#include <algorithm>

#include "core/messages.h"
#include "engine/copies.h"
#include "loadstone/models.h"
#include "models/names.h"

namespace loadstone::models {

Checkpoint without_copied_head(const Checkpoint& checkpoint, const LoadOptions& options,
                               Config& config) {
  if (!config.tie_word_embeddings) return checkpoint;
  const Scope root(checkpoint);
  const Scope embedding = text_scope(root) / "embed_tokens";
  const Scope head = head_scope(root);
  if (!embedding.contains("weight") || !head.contains("weight")) return checkpoint;
  plan_decoder(checkpoint, options, config);  // Faults are reported before any data is read.
  const std::vector<std::string> parts = head.names();  // With any scales and biases.
  const auto is_copied = [&](const std::string& part) {
    return engine::is_copy_of(checkpoint, head.info(part), embedding.info(part), options);
  };
  if (parts == embedding.names() && std::ranges::all_of(parts, is_copied)) {
    const std::string prefix = head.prefix() + '.';
    return checkpoint.filter(
        [&](const TensorInfo& info) { return !info.name.starts_with(prefix); });
  }
  if (options.on_warning) {
    options.on_warning(
        {WarningCode::Nonstandard,
         fmt::format("{}: the config ties {} to the embedding, but they differ; both are loaded",
                     checkpoint.name(), in_quotes(head.info("weight").name))});
  }
  config.tie_word_embeddings = false;
  return checkpoint;
}

}  // namespace loadstone::models
