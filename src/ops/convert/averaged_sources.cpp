#include "ops/convert/averaged_sources.h"

#include <algorithm>
#include <map>

#include "engine/catalog.h"
#include "formats/sets/side_files.h"
#include "loadstone/average.h"
#include "ops/convert/components.h"
#include "ops/convert/names.h"
#include "ops/convert/quantized_tensors.h"
#include "ops/convert/steps.h"
#include "ops/convert/training_runs.h"

namespace loadstone::ops {
namespace {

/// If some source needs the root, the others are taken whole: those with nothing under it, and
/// finished models, whose own names often begin with `model`.
void enter_roots(std::vector<Checkpoint>& sources, const ConvertOptions& options) {
  const auto needs_root = [&](const Checkpoint& source) {
    return options.root && has_tensors_under(source, *options.root) &&
           (engine::Catalog::of(source).origin().description.is_from_ranks ||
            !source.side_file(formats::kConfigFile));
  };
  const bool any_needs_root = std::ranges::any_of(sources, needs_root);
  for (Checkpoint& source : sources) {
    if (any_needs_root && !needs_root(source)) continue;
    ConvertOptions own = options;
    source = enter_root_of_run(enter_root_component(source, own), own);
    if (own.root) source = tensors_under(source, *own.root);
  }
}

/// A glob is warned of only if it matches nothing in any source.
void pick_in_each(std::vector<Checkpoint>& sources, const ConvertOptions& options,
                  JobWarnings& warnings) {
  for (const std::string& glob : options.exclude) {
    const auto has_match = [picks = Selector(glob)](const Checkpoint& source) {
      return std::ranges::any_of(source.infos(), picks);
    };
    if (std::ranges::none_of(sources, has_match)) {
      checked_globs("--exclude", {glob}, sources.front(), warnings);
    }
  }
  JobWarnings unheard({});  // Converting the sum applies `include` again, and warns then.
  for (Checkpoint& source : sources) {
    source =
        pick_tensors(source, {.include = options.include, .exclude = options.exclude}, unheard);
  }
}

}  // namespace

Checkpoint averaged_sources(std::vector<Checkpoint> sources, const std::vector<double>& weights,
                            const ConvertTarget& target, const ConvertOptions& options,
                            JobWarnings& warnings) {
  if (sources.empty()) return average(sources);  // It says what is wrong.
  enter_roots(sources, options);
  pick_in_each(sources, options, warnings);
  if (options.tokenizer) sources.front() = with_config_for_run(sources.front(), *options.tokenizer);
  const bool is_rounded_later =
      options.dtype || (quantizes(options) && target.kind == ConvertTarget::Kind::Gguf);
  if (!is_rounded_later) return average(sources, {weights});

  std::map<std::string, DType> kept;
  const Selector is_kept = options.keep;
  for (const TensorInfo& info : sources.front().infos()) {
    if (is_kept(info) && !has_scales(info) && dtype_info(info.dtype).kind == DTypeKind::Float) {
      kept.emplace(info.name, info.dtype);
    }
  }
  return average(sources, {weights, DType::F32}).cast_tensors(kept);
}

}  // namespace loadstone::ops
