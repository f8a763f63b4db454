#include <re2/re2.h>

#include <algorithm>
#include <map>

#include "bind/planner.h"
#include "engine/steps/steps.h"
#include "loadstone/model_gguf.h"
#include "models/binder.h"
#include "models/common_blocks.h"
#include "models/common_keys.h"
#include "models/config.h"
#include "models/gguf/config_metadata.h"
#include "models/gguf/keys.h"
#include "models/rope.h"
#include "models/tokenizer/tokenizer.h"
#include "ops/gguf/entries.h"
#include "schemes/ggml.h"

namespace loadstone::models {
namespace {

using engine::Catalog;
using engine::StepPtr;

Checkpoint without_extras(const Model& model) {
  const auto warn = [&](const Warning& warning) { model.catalog().origin().warn(warning); };
  Checkpoint text = without_zero_biases(model, {.on_warning = warn});
  for (const Extras& extras : model.extras()) {
    const std::size_t before = text.size();
    text = text.filter(!Selector(extras.globs));
    if (text.size() == before) continue;
    warn({WarningCode::Ignored,
          fmt::format("{}: GGUF gets the text model, and not the {} tensors of {}", text.name(),
                      grouped(before - text.size()), extras.what)});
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
StepPtr in_runnable_dtype(const Catalog& catalog, std::size_t index, WeightClass role) {
  const TensorInfo& info = catalog.info(index);
  const DTypeKind kind = dtype_info(info.dtype).kind;
  if (kind != DTypeKind::Float && kind != DTypeKind::Quantized) {
    fail(ErrorCode::Unsupported, "{}: it is {}, and a model's weights are floating-point numbers",
         catalog.describe(index), info.dtype_name());
  }
  const bool stays =
      !schemes::ggml_needs_f32(info, role) &&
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

/// The experts' tensors along a new first axis. If their dtypes differ, the stack is F32.
StepPtr stacked(std::vector<StepPtr> experts) {
  const DType first = experts.front()->dtype();
  const bool are_alike =
      std::ranges::count(experts, first, &engine::Step::dtype) == std::ssize(experts);
  for (StepPtr& expert : experts) {
    Shape shape = expert->shape();
    shape.insert(shape.begin(), 1);
    expert =
        engine::reshape_step(are_alike ? expert : engine::cast_step(expert, DType::F32), shape);
  }
  return engine::concat_step(experts, 0);
}

/// `text` is the model's checkpoint without what GGUF leaves out. Its shapes have been checked.
engine::Entries llama_cpp_tensors(const Model& model, const Catalog& text) {
  const Hyperparameters& sizes = model.hyperparameters();
  const ModuleNames in_gguf = ModuleNames::in_gguf();
  const Slot embedding{model.family()->tensor(kEmbeddingRole)};
  engine::Entries entries;
  add_rope_divisors(entries, decoder_config(sizes));
  std::map<std::string, std::vector<StepPtr>> stacks;
  for (const Slot& slot : sizes.slots()) {
    // A tied model that kept only the head gives it to GGUF as the embedding.
    const bool stands_in =
        slot.row->role == kHeadRole && !text.find(model.names().weight(embedding));
    for (const char* part : {".weight", ".bias"}) {
      const std::optional<std::size_t> index = text.find(model.names().module(slot) + part);
      if (!index) continue;
      const std::string name = in_gguf.module(stands_in ? embedding : slot) + part;
      StepPtr step = in_runnable_dtype(text, *index, slot.row->kind);
      if (step->shape() != text.info(*index).shape) fail_splits_blocks(step->dtype());
      if (slot.row->transform != nullptr) step = slot.row->transform->to_gguf(step, sizes);
      if (slot.expert < 0) {
        ops::add_translated(entries, text, *index, name, step);
      } else if (stacks[name].push_back(step); slot.expert + 1 == sizes.size(keys::kExperts.key)) {
        entries.add(name, stacked(std::move(stacks.extract(name).mapped())));
      }
    }
  }
  return entries;
}

/// The folder's name, or the repository's for a snapshot in the Hub's cache.
std::optional<std::string> model_name(const std::filesystem::path& folder) {
  static const RE2 last_part(R"((?:.*--([^/]+)/snapshots/[0-9a-f]+|.*/([^/]+))/*)");
  std::string repository;
  std::string own;
  if (!RE2::FullMatch(folder.lexically_normal().native(), last_part, &repository, &own)) {
    return std::nullopt;
  }
  return repository + own;
}

Metadata metadata_from_folder(const Checkpoint& model, const Hyperparameters& sizes) {
  Metadata metadata = gguf::config_metadata(sizes);
  metadata.merge(tokenizer::tokenizer_metadata(model, sizes.size(keys::kVocabSize.key)));
  metadata["general.type"] = "model";
  if (const auto name = model_name(Catalog::of(model).origin().description.model_folder.path)) {
    tokenizer::set_model_name(metadata, *name);
  }
  return metadata;
}

/// The metadata that came with the model, which an adapter may have resized since.
Metadata kept_metadata(const Checkpoint& model, std::int64_t vocab_size, Metadata metadata) {
  const auto tokens = metadata.find("tokenizer.ggml.tokens");
  const auto* list = tokens == metadata.end()
                         ? nullptr
                         : std::get_if<MetadataValue::List>(&tokens->second.value());
  if (list != nullptr && std::ssize(*list) != vocab_size) {
    fail(ErrorCode::Unsupported,
         "{}: its tokenizer has {} tokens, and the model now has {}; start from a folder that has "
         "the new tokenizer",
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

}  // namespace

Checkpoint to_gguf(const Checkpoint& model) {
  const Model resolved(model);
  formats::Description description = described_for_llama_cpp(resolved);
  if (resolved.is_gguf()) return resolved.catalog().view(description, resolved.catalog().entries());

  const Hyperparameters& sizes = resolved.hyperparameters();
  if (sizes.family().llama_cpp.translation == Translation::Never) {
    fail(ErrorCode::Unsupported, "{}: this version cannot make {} models for llama.cpp",
         model.name(), sizes.family().name);
  }
  decoder_config(sizes);  // A faulty config is the likelier cause of tensors that do not fit.
  if (sizes.family().has_experts() && sizes.size(keys::kExperts.key) == 0) {
    sizes[keys::kExperts.key].refuse("and llama.cpp needs experts", ErrorCode::Unsupported);
  }
  Checkpoint text = without_extras(resolved);
  require_no_scales(Catalog::of(text));
  ModelBinder binder(resolved);
  binding::Planner::plan_untouched(text, {}, binder);

  Metadata metadata = description.gguf_metadata
                          ? kept_metadata(model, sizes.size(keys::kVocabSize.key),
                                          *std::exchange(description.gguf_metadata, {}))
                          : metadata_from_folder(model, sizes);
  const engine::Origin& origin = resolved.catalog().origin();
  text = binder.settle_stored_head(
      text, {.on_warning = [&](const Warning& warning) { origin.warn(warning); }});
  engine::Entries entries = llama_cpp_tensors(resolved, Catalog::of(text));
  schemes::set_plain_file_type(metadata, entries.infos);

  description.metadata = std::move(metadata);
  description.model_folder = {};
  description.made_files.clear();
  description.deferred_files = {};
  return Catalog::of(text).view(std::move(description), std::move(entries));
}

}  // namespace loadstone::models
