#include <set>

#include "core/messages.h"
#include "formats/sets/side_files.h"
#include "loadstone/model_gguf.h"
#include "loadstone/models.h"
#include "models/config.h"
#include "models/gguf/config_json.h"
#include "models/gguf/keys.h"
#include "models/gguf/steps.h"
#include "models/gguf/tensors.h"

namespace loadstone::models {
namespace {

using engine::Catalog;

/// The model's description, with a config in place of its metadata.
formats::Description described_as_folder(const Checkpoint& model, const std::string& json) {
  formats::Description description = Catalog::of(model).origin().description;
  description.gguf_metadata = std::make_shared<Metadata>(std::exchange(description.metadata, {}));
  description.model_folder = {};
  description.made_files = {{std::string(formats::kConfigFile), json}};
  description.warnings.push_back(gguf::no_tokenizer_files(model));
  return description;
}

engine::StepPtr undone(gguf::Change change, const engine::StepPtr& step, const Config& config) {
  if (change == gguf::Change::OneAdded) return gguf::add_step(step, -1);
  if (change == gguf::Change::None || step->shape().empty()) return step;
  return gguf::separate_halves_step(step, config.head_dim);
}

engine::Entries transformers_tensors(const Catalog& catalog, const Config& config) {
  engine::Entries entries;
  std::set<std::string> left;
  for (const TensorInfo& info : catalog.entries().infos) left.insert(info.name);
  const auto add = [&](const std::string& from, std::string to, gguf::Change change) {
    if (left.erase(from) == 0) return;
    const std::size_t index = catalog.index_of(from);
    catalog.require_known(index);
    gguf::add_entry(entries, catalog, index, std::move(to),
                    undone(change, catalog.step(index), config));
  };
  add(gguf::kEmbeddingTensor, "model.embed_tokens.weight", gguf::Change::None);
  for (const gguf::Counterparts& each : gguf::inner_tensors(config)) {
    add(each.in_gguf, "model." + each.in_text_model, each.change);
  }
  add(gguf::kHeadTensor, "lm_head.weight", gguf::Change::None);
  if (find_architecture(config.architecture)->llama_cpp.has_rope_divisors) {
    left.erase(gguf::kDivisorsTensor);  // The config has them.
  }
  if (!left.empty()) {
    fail(ErrorCode::TensorUnused, "{}: transformers' {} of {} layers has no place for {}",
         catalog.place(), config.architecture, config.layers.size(),
         listed(std::vector(left.begin(), left.end())));
  }
  return entries;
}

}  // namespace

Checkpoint from_gguf(const Checkpoint& model) {
  const Catalog& catalog = Catalog::of(model);
  const std::string json = gguf::config_json(model);
  const Config config = parse_named_config(json, model.name());
  Checkpoint view =
      catalog.view(described_as_folder(model, json), transformers_tensors(catalog, config));
  plan_decoder(view, {}, config);  // The steps rely on the shapes that this checks.
  return view;
}

}  // namespace loadstone::models
