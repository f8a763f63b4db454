#include "ops/convert/adapters.h"

#include <algorithm>

#include "core/messages.h"
#include "ops/lora/contents.h"
#include "ops/lora/unmerged.h"

namespace loadstone::ops {
namespace {

Adapter at_strength(const Adapter& adapter, std::size_t index, const ConvertOptions& options) {
  return options.lora_scale.empty() ? adapter : adapter.scaled(options.lora_scale[index]);
}

OpenOptions for_other_inputs(const ConvertOptions& options) {
  return {.limits = options.limits, .stop = options.stop};
}

}  // namespace

void check_adapter_usage(const ConvertOptions& options) {
  const std::size_t scales = options.lora_scale.size();
  if (scales != 0 && scales != std::max<std::size_t>(options.lora.size(), 1)) {
    fail(ErrorCode::InvalidArgument,
         "--lora-scale is given {} times, and --lora {}; give one for each", scales,
         options.lora.size());
  }
}

ModelAndAdapters open_adapters(const Checkpoint& source, const ConvertTarget& target,
                               const ConvertOptions& options, JobWarnings& warnings) {
  ModelAndAdapters opened{source, {}};
  for (std::size_t i = 0; i < options.lora.size(); ++i) {
    opened.adapters.push_back(
        at_strength(open_adapter(options.lora[i], for_other_inputs(options)), i, options));
  }
  const bool has_scale = !options.lora_scale.empty();
  const bool wants_model =
      target.kind != ConvertTarget::Kind::OtherFile || has_scale || !options.lora.empty();
  if (options.plain || !wants_model || !lora::holds_unmerged_adapter(source)) {
    if (has_scale && options.lora.empty()) {
      fail(ErrorCode::InvalidArgument,
           "--lora-scale needs --lora, or a model that holds its adapter unmerged");
    }
    return opened;
  }
  if (!options.lora.empty()) {
    warnings.warn("{}: it holds an unmerged adapter, and --lora takes its place", source.name());
  } else if (const std::optional<Adapter> own = lora::own_adapter_of(source, !has_scale)) {
    warnings.warn("{}: it holds an unmerged adapter, which is merged; --plain would keep it apart",
                  source.name());
    opened.adapters.push_back(at_strength(*own, 0, options));
  } else {
    const std::string lack = fmt::format(
        "{}: it holds an unmerged adapter, and no adapter_config.json gives its scale; put that "
        "file beside it, or give lora_alpha / r as --lora-scale",
        source.name());
    if (target.kind == ConvertTarget::Kind::Gguf) throw Error(ErrorCode::FileNotFound, lack);
    warnings.warn(
        "{}\n  so its tensors are converted as they are, and transformers will not load them",
        lack);
    return opened;
  }
  opened.model = lora::without_own_adapter(source);
  return opened;
}

bool are_gguf_adapters(const std::vector<Adapter>& adapters) {
  return std::ranges::none_of(adapters, [](const Adapter& adapter) {
    return lora::AdapterContents::of(adapter).gguf_architecture.empty();
  });
}

}  // namespace loadstone::ops
