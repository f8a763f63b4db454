#include "ops/convert/components.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <map>

#include "engine/components.h"
#include "formats/components.h"
#include "ops/convert/names.h"
#include "ops/quantize.h"

namespace loadstone::ops {
namespace {

ConvertOptions options_for_component(const Checkpoint& view, const formats::Component& component,
                                     const ConvertTarget& target, ConvertOptions options) {
  // Only in a folder of its own can a component be a model for any program.
  options.plain |= target.kind != ConvertTarget::Kind::ModelFolder;
  options.rename.clear();
  if (std::ranges::all_of(view.infos(), engine::under_prefix(component.prefix(), options.keep))) {
    options.quantize.reset();  // Otherwise it would warn that it found nothing to quantise.
  }
  return options;
}

}  // namespace

Checkpoint enter_root_component(const Checkpoint& source, ConvertOptions& options) {
  if (!options.root || !engine::consists_of_components(source)) return source;
  const auto& components = engine::Catalog::of(source).origin().description.components;
  const std::string key = options.root->ends_with('.') ? *options.root : *options.root + '.';
  const std::optional<std::size_t> index = formats::component_of(components, key);
  if (!index) return source;
  Checkpoint component = engine::split_components(source)[*index];
  if (component.size() == 0) return source;
  options.root =
      options.root->substr(std::min(components[*index].prefix().size(), options.root->size()));
  if (options.root->empty()) options.root.reset();
  return component;
}

ConvertedView apply_steps_to_components(const ModelAndAdapters& whole, const ConvertTarget& target,
                                        const ConvertOptions& options, JobWarnings& warnings) {
  Checkpoint view = merged_model(whole, options);
  checked_globs("--keep", options.keep, view, warnings);
  check_quantizing_of_components(view, quantize_options(options, options.keep));
  std::map<std::string, std::vector<std::string>> components_by_note;
  std::vector<schemes::PlannedTensor> plan;
  view = engine::change_components(view, [&](const auto& own, const formats::Component& component) {
    const ConvertedView converted =
        apply_steps({own, {}}, target, options_for_component(own, component, target, options),
                    warnings, component.prefix());
    if (!converted.note.empty()) components_by_note[converted.note].push_back(component.name);
    std::ranges::copy(converted.plan, std::back_inserter(plan));
    return converted.view;
  });
  for (const RenameRule& rule : options.rename) view = rename_tensors(view, rule, warnings);

  if (target.kind == ConvertTarget::Kind::Gguf && !options.plain) {
    return {view,
            plain_tensors_note("llama.cpp",
                               "the source has its models in subfolders, and "
                               "--root takes one of them"),
            plan};
  }
  std::string notes;
  for (const auto& [note, names] : components_by_note) {
    notes += fmt::format("{}{}: {}", notes.empty() ? "" : " ", fmt::join(names, ", "), note);
  }
  return {view, notes, plan};
}

}  // namespace loadstone::ops
