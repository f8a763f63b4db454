#include <algorithm>
#include <cstring>

#include "core/messages.h"
#include "loadstone/models.h"
#include "models/names.h"

namespace loadstone::models {
namespace {

/// Compares in bounded memory. The two have one shape.
bool is_copy_of(const Checkpoint& checkpoint, const TensorInfo& copy, const TensorInfo& original,
                const LoadOptions& options) {
  if (copy.dtype != original.dtype) return false;
  const LoadOptions reading{.io = options.io, .threads = options.threads, .stop = options.stop};
  Stream<Chunk> originals = checkpoint.select({original.name}).chunks(reading);
  std::span<const std::byte> expected;
  for (Chunk& chunk : checkpoint.select({copy.name}).chunks(reading)) {
    while (!chunk.bytes.empty()) {
      if (expected.empty()) expected = originals.next()->bytes;
      const std::size_t size = std::min(chunk.bytes.size(), expected.size());
      if (std::memcmp(chunk.bytes.data(), expected.data(), size) != 0) return false;
      chunk.bytes = chunk.bytes.subspan(size);
      expected = expected.subspan(size);
    }
  }
  return true;
}

void warn(const LoadOptions& options, WarningCode code, std::string message) {
  if (options.on_warning) options.on_warning({code, std::move(message)});
}

/// Many tied models store the head too. As in transformers, it is tied only if it is a true copy.
Checkpoint without_copied_head(const Checkpoint& checkpoint, const LoadOptions& options,
                               Config& config) {
  const Scope root(checkpoint);
  const Scope embedding = text_scope(root) / "embed_tokens";
  if (!embedding.contains("weight") || !head_scope(root).contains("weight")) return checkpoint;
  plan_decoder(checkpoint, options, config);  // Faults are reported before any data is read.
  const TensorInfo head = head_scope(root).info("weight");
  if (is_copy_of(checkpoint, head, embedding.info("weight"), options)) {
    return checkpoint.filter([&](const TensorInfo& info) { return info.name != head.name; });
  }
  warn(options, WarningCode::Nonstandard,
       fmt::format("{}: the config ties {} to the embedding, but they differ; both are loaded",
                   checkpoint.name(), in_quotes(head.name)));
  config.tie_word_embeddings = false;
  return checkpoint;
}

}  // namespace

Decoder load_decoder(const Input& input, const LoadOptions& options,
                     const std::optional<Config>& config) {
  Checkpoint checkpoint = open(input);
  for (const Warning& warning : checkpoint.warnings()) warn(options, warning.code, warning.message);
  Config chosen = config ? *config : read_config(checkpoint);
  if (const std::size_t count = checkpoint.filter(vision_tensors()).size(); count != 0) {
    warn(options, WarningCode::Ignored,
         fmt::format("{}: loading the text model, and not the {} tensors of the vision tower and "
                     "its projector",
                     checkpoint.name(), grouped(count)));
  }
  if (chosen.tie_word_embeddings) checkpoint = without_copied_head(checkpoint, options, chosen);
  return Scope(checkpoint, options).bind([&](const Scope& root) { return Decoder(root, chosen); });
}

std::uint64_t plan_decoder(const Input& input, const LoadOptions& options,
                           const std::optional<Config>& config) {
  const Checkpoint checkpoint = open(input);
  const Config chosen = config ? *config : read_config(checkpoint);
  return Scope(checkpoint, options).plan([&](const Scope& root) { return Decoder(root, chosen); });
}

}  // namespace loadstone::models
