#include "core/messages.h"
#include "loadstone/model_gguf.h"
#include "loadstone/models.h"
#include "models/gguf/keys.h"
#include "models/names.h"
#include "models/tied_head.h"

namespace loadstone::models {
namespace {

void warn(const LoadOptions& options, WarningCode code, std::string message) {
  if (options.on_warning) options.on_warning({code, std::move(message)});
}

Checkpoint as_transformers_has_it(const Checkpoint& checkpoint) {
  return gguf::is_model(checkpoint) ? from_gguf(checkpoint) : checkpoint;
}

}  // namespace

Decoder load_decoder(const Input& input, const LoadOptions& options,
                     const std::optional<Config>& config) {
  Checkpoint checkpoint = open(input, {.stop = options.stop});
  for (const Warning& warning : checkpoint.warnings()) warn(options, warning.code, warning.message);
  checkpoint = as_transformers_has_it(checkpoint);
  Config chosen = config ? *config : read_config(checkpoint);
  if (const std::size_t count = checkpoint.filter(vision_tensors()).size(); count != 0) {
    warn(options, WarningCode::Ignored,
         fmt::format("{}: loading the text model, and not the {} tensors of the vision tower and "
                     "its projector",
                     checkpoint.name(), grouped(count)));
  }
  checkpoint = without_copied_head(checkpoint, options, chosen);
  return Scope(checkpoint, options).bind([&](const Scope& root) { return Decoder(root, chosen); });
}

std::uint64_t plan_decoder(const Input& input, const LoadOptions& options,
                           const std::optional<Config>& config) {
  const Checkpoint checkpoint = as_transformers_has_it(open(input, {.stop = options.stop}));
  const Config chosen = config ? *config : read_config(checkpoint);
  return Scope(checkpoint, options).plan([&](const Scope& root) { return Decoder(root, chosen); });
}

}  // namespace loadstone::models
