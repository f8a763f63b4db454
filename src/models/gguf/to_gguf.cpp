#include <re2/re2.h>

#include <algorithm>

#include "core/messages.h"
#include "engine/main_dtype.h"
#include "engine/steps/steps.h"
#include "formats/sets/side_files.h"
#include "loadstone/model_gguf.h"
#include "loadstone/models.h"
#include "models/gguf/hyperparameters.h"
#include "models/gguf/keys.h"
#include "models/gguf/steps.h"
#include "models/gguf/tensors.h"
#include "models/gguf/tokenizer/tokenizer.h"
#include "models/names.h"
#include "models/rope.h"
#include "models/tied_head.h"

namespace loadstone::models {
namespace {

using engine::Catalog;
using engine::StepPtr;

Checkpoint text_model(const Checkpoint& model) {
  const Selector is_vision = vision_tensors();
  Checkpoint text = model.filter([&](const TensorInfo& info) { return !is_vision(info); });
  if (text.size() != model.size()) {
    Catalog::of(model).origin().warn(
        {WarningCode::Ignored,
         fmt::format("{}: GGUF gets the text model, and not the {} tensors of the vision tower and "
                     "its projector",
                     model.name(), grouped(model.size() - text.size()))});
  }
  return text;
}

void require_no_scales(const Catalog& catalog) {
  for (std::size_t i = 0; i < catalog.size(); ++i) {
    if (catalog.info(i).quantization.empty()) continue;
    fail(ErrorCode::Unsupported,
         "{}: it is part of a quantised weight ({}), which GGUF cannot hold; dequantize it first",
         catalog.describe(i), catalog.info(i).quantization);
  }
}

/// llama.cpp computes with matrices of F16, BF16 and its blocks, and with anything else in F32.
StepPtr in_runnable_dtype(const Catalog& catalog, std::size_t index) {
  const TensorInfo& info = catalog.info(index);
  const DTypeKind kind = dtype_info(info.dtype).kind;
  if (kind != DTypeKind::Float && kind != DTypeKind::Quantized) {
    fail(ErrorCode::Unsupported, "{}: it is {}, and a model's weights are floating-point numbers",
         catalog.describe(index), info.dtype_name());
  }
  const bool stays =
      info.shape.size() == 2 &&
      (kind == DTypeKind::Quantized || info.dtype == DType::F16 || info.dtype == DType::BF16);
  return stays ? catalog.step(index) : engine::cast_step(catalog.step(index), DType::F32);
}

void add_rope_divisors(engine::Entries& entries, const Config& config) {
  const Rope& rope = config.layers.front().rope;
  if (rope.type != "llama3") return;
  const Tensor divisors = Tensor::empty(DType::F32, {config.head_dim / 2});
  std::ranges::copy(frequency_divisors(rope, config.head_dim), divisors.span<float>().begin());
  entries.add({gguf::kDivisorsTensor, DType::F32, divisors.shape(), divisors.bytes()},
              engine::memory_step(divisors));
}

engine::Entries llama_cpp_tensors(const Checkpoint& model, const Config& config) {
  const Catalog& catalog = Catalog::of(model);
  engine::Entries entries;
  const auto add = [&](const Scope& scope, std::string_view from, std::string to,
                       gguf::Change change = gguf::Change::None) {
    if (!scope.contains(from)) return false;
    const std::size_t index = catalog.index_of(scope.info(from).name);
    StepPtr step = in_runnable_dtype(catalog, index);
    if (change == gguf::Change::OneAdded) step = gguf::add_step(step, 1);
    if (change == gguf::Change::HalvesInterleaved) {
      step = gguf::interleave_halves_step(step, config.head_dim);
    }
    gguf::add_entry(entries, catalog, index, std::move(to), std::move(step));
    return true;
  };
  const Scope root(model);
  const Scope text = text_scope(root);
  add_rope_divisors(entries, config);
  const bool has_embedding = add(text, "embed_tokens.weight", gguf::kEmbeddingTensor);
  for (const gguf::Counterparts& each : gguf::inner_tensors(config)) {
    add(text, each.in_text_model, each.in_gguf, each.change);
  }
  add(head_scope(root), "weight", has_embedding ? gguf::kHeadTensor : gguf::kEmbeddingTensor);
  return entries;
}

/// The folder's name, or the repository's for a snapshot in the Hub's cache.
std::optional<std::string> model_name(const std::filesystem::path& folder) {
  static const RE2 last_part(R"((?:.*--([^/]+)/snapshots/[0-9a-f]+|.*/([^/]+))/*)");
  static const RE2 phi3("(?i)phi-?3");  // llama.cpp tokenizes otherwise under such a name.
  std::string repository;
  std::string own;
  if (!RE2::FullMatch(folder.lexically_normal().native(), last_part, &repository, &own) ||
      RE2::PartialMatch(repository + own, phi3)) {
    return std::nullopt;
  }
  return repository + own;
}

Metadata metadata_from_folder(const Checkpoint& model, const Config& config) {
  Metadata metadata = gguf::hyperparameters(config, model.side_file(formats::kConfigFile)->name);
  metadata.merge(gguf::tokenizer_metadata(model, config.vocab_size));
  metadata["general.type"] = "model";
  if (const auto name = model_name(Catalog::of(model).origin().description.model_folder.path)) {
    metadata["general.name"] = *name;
  }
  return metadata;
}

/// The metadata that came with the model, which an adapter may have resized since.
Metadata kept_metadata(const Checkpoint& model, const Config& config, Metadata metadata) {
  const auto tokens = metadata.find("tokenizer.ggml.tokens");
  const auto* list = tokens == metadata.end()
                         ? nullptr
                         : std::get_if<MetadataValue::List>(&tokens->second.value());
  if (list != nullptr && std::ssize(*list) != config.vocab_size) {
    fail(ErrorCode::Unsupported,
         "{}: its tokenizer has {} tokens, and the model now has {}; start from a folder that has "
         "the new tokenizer",
         model.name(), grouped(list->size()), grouped(config.vocab_size));
  }
  return metadata;
}

}  // namespace

Checkpoint to_gguf(const Checkpoint& model) {
  if (gguf::is_model(model)) return model;
  const engine::Origin& origin = Catalog::of(model).origin();
  Config config = read_config(model);
  Checkpoint text = text_model(model);
  require_no_scales(Catalog::of(text));
  plan_decoder(text, {}, config);

  formats::Description description = origin.description;
  Metadata metadata =
      description.gguf_metadata
          ? kept_metadata(model, config, *std::exchange(description.gguf_metadata, {}))
          : metadata_from_folder(model, config);
  text = without_copied_head(
      text, {.on_warning = [&](const Warning& warning) { origin.warn(warning); }}, config);
  engine::Entries entries = llama_cpp_tensors(text, config);
  engine::set_plain_file_type(metadata, entries.infos);

  description.metadata = std::move(metadata);
  description.model_folder = {};
  description.made_files.clear();
  std::erase(description.warnings, gguf::no_tokenizer_files(model));
  return Catalog::of(text).view(std::move(description), std::move(entries));
}

}  // namespace loadstone::models
