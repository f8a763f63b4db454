#include "schemes/marks.h"

#include <algorithm>

#include "schemes/scaled_weight.h"

namespace loadstone::schemes {
namespace {

bool are_all_decoded(const engine::Entries& entries) {
  return std::ranges::none_of(entries.infos, has_scales);
}

/// Whether the config or ModelOpt's file says that the cache is quantised.
bool declares_quantized_cache(const Catalog& catalog) {
  const Declarations model(catalog.shared_origin());
  const Scheme* scheme = model.scheme();
  if (scheme == nullptr) return false;
  const std::optional<formats::Settings> settings = model.settings();
  if (settings && (*settings)["kv_cache_scheme"].is_set()) return true;
  const auto own = scheme->side_file.empty() ? std::nullopt : model.side_file(scheme->side_file);
  return own && (*own)["quantization"]["kv_cache_quant_algo"].is_set();
}

}  // namespace

const std::vector<std::string>& cache_scale_globs() {
  static const std::vector<std::string> globs{"*.[qkv]_scale", "*.[qkv]_zero_point", "*.kv_scale",
                                              "*.prob_scale", "*.[kv]_proj.[kv]_bias"};
  return globs;
}

std::vector<std::string> decoded_names(const Catalog& catalog, const engine::Entries& cast) {
  std::vector<std::string> names;
  for (std::size_t i = 0; i < catalog.size(); ++i) {
    if (cast.steps[i] == catalog.step(i)) continue;
    const TensorInfo& info = catalog.info(i);
    if (const ScaledWeight* weight = ScaledWeight::of(catalog.step(i))) {
      names.push_back(decoded_name(weight->scheme(), info.name));
    } else if (cast.infos[i].shape != info.shape) {
      names.push_back(info.name);
    }
  }
  return names;
}

void remove_markers(const Catalog& catalog, engine::Entries& entries,
                    std::vector<std::string>& removed) {
  if (!are_all_decoded(entries)) return;
  std::vector<std::string> globs;
  for (const Scheme& scheme : all_schemes())
    std::ranges::copy(scheme.markers, back_inserter(globs));
  const Selector is_marker(std::move(globs));
  const Selector is_named_as_cache_scale(cache_scale_globs());
  std::optional<bool> has_quantized_cache;
  const auto is_cache_scale = [&](const TensorInfo& info) {
    if (!is_named_as_cache_scale(info)) return false;
    // Some models have learnt vectors of these names.
    if (element_count(info.shape) == 1) return true;
    if (!has_quantized_cache) has_quantized_cache = declares_quantized_cache(catalog);
    return *has_quantized_cache;
  };
  engine::Entries kept;
  kept.inherit_changes(entries);
  for (std::size_t i = 0; i < entries.infos.size(); ++i) {
    if (is_marker(entries.infos[i]) || is_cache_scale(entries.infos[i])) {
      removed.push_back(entries.infos[i].name);
    } else {
      kept.add(std::move(entries.infos[i]), std::move(entries.steps[i]));
    }
  }
  entries = std::move(kept);
}

Checkpoint view_without_marks(const Catalog& catalog, engine::Entries entries,
                              std::span<const std::string> decoded) {
  const formats::Description& before = catalog.origin().description;
  if (decoded.empty() || before.metadata.empty()) return catalog.view(std::move(entries));
  formats::Description description = before;
  for (const Scheme& scheme : all_schemes()) {
    if (scheme.unmark != nullptr)
      scheme.unmark(description.metadata, decoded, are_all_decoded(entries));
  }
  return description.metadata == before.metadata
             ? catalog.view(std::move(entries))
             : catalog.view(std::move(description), std::move(entries));
}

}  // namespace loadstone::schemes
