#include <re2/re2.h>

#include <algorithm>

#include "bind/planner.h"
#include "core/messages.h"
#include "engine/steps/steps.h"
#include "loadstone/model_gguf.h"
#include "models/binder.h"
#include "models/blocks/keys.h"
#include "models/gguf/key_writer.h"
#include "models/gguf/rope_keys.h"
#include "models/layouts.h"
#include "models/tokenizer/tokenizer.h"
#include "ops/convert/quantized_tensors.h"
#include "ops/gguf/gguf_tensors.h"
#include "ops/gguf/ranking.h"
#include "ops/gguf/sentence_modules.h"
#include "schemes/ggml/ggml.h"
#include "schemes/ggml/model_metadata.h"
#include "schemes/scaled_weight.h"

namespace loadstone::models {
namespace {

using engine::Catalog;

Checkpoint without_extras(const Model& model, const std::vector<Extras>& all) {
  const auto warn = [&](const Warning& warning) { model.catalog().origin().warn(warning); };
  Checkpoint text = without_zero_biases(model, {.on_warning = warn});
  for (const Extras& extras : all) {
    const Selector is_extra(extras.globs);
    if (std::ranges::none_of(text.infos(), is_extra)) continue;
    const std::size_t before = text.size();
    text = text.filter(!is_extra);
    const bool has_mmproj = extras.what == kVisionTower && model.family()->tower != nullptr;
    warn({WarningCode::Ignored,
          fmt::format("{}: GGUF gets the text model, and not the {} tensors of {}{}", text.name(),
                      grouped(before - text.size()), extras.what,
                      has_mmproj ? "; convert --mmproj FILE writes those too" : "")});
  }
  return text;
}

/// GGUF has no FP8, so such weights get the dtype that transformers decodes them to. Throws for
/// weights with scales of any other kind, which the caller may not want to grow so much.
Checkpoint without_scales(const Checkpoint& model) {
  const Checkpoint decoded =
      model.dequantize({.dtype = ops::compute_dtype(model).value_or(DType::F32),
                        .keep = !Selector(ops::is_scaled_fp8)});
  const Catalog& catalog = Catalog::of(decoded);
  for (std::size_t i = 0; i < catalog.size(); ++i) {
    if (catalog.info(i).quantization.empty()) continue;
    schemes::require_decodable(catalog);
    fail(ErrorCode::Unsupported,
         "{}: it is part of a quantised weight ({}), which GGUF cannot hold; dequantize it first",
         catalog.describe(i), catalog.info(i).quantization);
  }
  return decoded;
}

/// The folder's name, or the repository's for a snapshot in the Hub's cache.
std::optional<std::string> model_name(const Path& folder) {
  static const RE2 last_part(R"((?:.*--([^/]+)/snapshots/[0-9a-f]+|.*/([^/]+))/*)");
  std::string repository;
  std::string own;
  if (!RE2::FullMatch(folder.lexically_normal().text(), last_part, &repository, &own)) {
    return std::nullopt;
  }
  return repository + own;
}

Metadata with_folder_metadata(Metadata metadata, const Checkpoint& model,
                              const Hyperparameters& sizes) {
  metadata.merge(tokenizer::tokenizer_metadata(model, sizes.size(keys::kVocabSize.key)));
  metadata["general.type"] = "model";
  if (const auto name = model_name(Catalog::of(model).origin().description.model_folder.path)) {
    tokenizer::set_model_name(metadata, *name);
  }
  return metadata;
}

/// The metadata that came with the model, which an adapter may have resized since, or given
/// another tokenizer.
Metadata kept_metadata(const Checkpoint& model, std::int64_t vocab_size, Metadata metadata) {
  metadata = tokenizer::with_borrowed_tokenizer(std::move(metadata), model, vocab_size);
  const auto tokens = metadata.find("tokenizer.ggml.tokens");
  const auto* list = tokens == metadata.end()
                         ? nullptr
                         : std::get_if<MetadataValue::List>(&tokens->second.value());
  if (list != nullptr && std::ssize(*list) != vocab_size) {
    fail(ErrorCode::Unsupported,
         "{}: its tokenizer has {} tokens, and the model now has {}; give the new tokenizer as "
         "--tokenizer",
         model.name(), grouped(list->size()), grouped(vocab_size));
  }
  return metadata;
}

formats::Description described_for_llama_cpp(const Model& model) {
  formats::Description description = model.catalog().origin().description;
  description.needs_f32 = [family = model.family()](const TensorInfo& info) {
    return schemes::ggml_needs_f32(info, traits_in_gguf(family, info.name).kind);
  };
  return description;
}

/// Adds what makes one result of a whole text.
void add_pooling(const Model& model, const ModelBinder& binder, engine::Entries& entries,
                 Metadata& metadata) {
  const std::string architecture = metadata.at(schemes::kGgufArchitecture).text();
  if (const std::optional<gguf::Pooling> ranking = ops::add_ranking(model, entries, metadata)) {
    return gguf::write_pooling(*ranking, {}, architecture, metadata);
  }
  const ops::SentenceModules modules = ops::read_sentence_modules(model);
  std::vector<Shape> shapes;
  for (const Tensor& weight : modules.dense_weights) {
    entries.add(fmt::format("{}.weight", gguf::kDenseModules.at(shapes.size())),
                engine::memory_step(weight));
    shapes.push_back(weight.shape());
  }
  gguf::write_pooling(modules.pooling, shapes, architecture, metadata);
  if (!binder.lacks_head() || modules.pooling.type != gguf::Pooling::Type::None) return;
  model.catalog().origin().warn(
      {WarningCode::Nonstandard,
       fmt::format("{}: it has no head, so llama.cpp can make embeddings with it, but no text",
                   model.checkpoint().name())});
}

}  // namespace

Checkpoint to_gguf(const Checkpoint& model) {
  const Model stored(model);
  formats::Description description = described_for_llama_cpp(stored);
  if (stored.is_gguf()) return stored.catalog().view(description, stored.catalog().entries());

  const Model standard = in_standard_layout(stored);
  const std::shared_ptr<const Metadata> kept = std::exchange(description.gguf_metadata, {});
  ModelBinder binder(standard,
                     kept || stored.hyperparameters().family().llama_cpp.has_draft_layers);
  const Hyperparameters& sizes = binder.hyperparameters();
  Checkpoint text = without_scales(without_extras(standard, binder.extras()));
  binding::Planner::plan_untouched(text, {}, [&](const Scope& root) { binder.check(root); });

  const auto warn = [&](const Warning& warning) { stored.catalog().origin().warn(warning); };
  gguf::WrittenConfig config = kept ? gguf::WrittenConfig{.metadata = *kept,
                                                          .tensors = gguf::rope_tensors(sizes),
                                                          .warnings = {}}
                                    : gguf::write_config(sizes);
  Metadata metadata =
      kept ? kept_metadata(model, sizes.size(keys::kVocabSize.key), std::move(config.metadata))
           : with_folder_metadata(std::move(config.metadata), model, sizes);
  text = binder.settle_stored_head(text, {.on_warning = warn});
  engine::Entries entries;
  for (const auto& [name, tensor] : config.tensors) entries.add(name, engine::memory_step(tensor));
  entries.append(ops::gguf_tensors(standard.names(), sizes, Catalog::of(text)));
  add_pooling(standard, binder, entries, metadata);
  schemes::set_plain_file_type(metadata, entries.infos);
  if (kept) schemes::drop_outdated_importance_keys(metadata, *kept, entries.infos);
  std::ranges::for_each(config.warnings, warn);

  description.family.clear();
  description.metadata = std::move(metadata);
  description.forget_side_files();
  return Catalog::of(text).view(std::move(description), std::move(entries));
}

}  // namespace loadstone::models
