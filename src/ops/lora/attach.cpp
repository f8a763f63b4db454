// Adapters on a model that is in memory.

#include "core/json_text.h"
#include "core/messages.h"
#include "engine/steps/steps.h"
#include "formats/sets/side_files.h"
#include "loadstone/models.h"
#include "models/blocks/decoder.h"
#include "models/decoder_rows.h"
#include "ops/lora/fitting.h"
#include "schemes/matching.h"
#include "schemes/scaled_weight.h"

namespace loadstone::models {

/// What an adapter's whole tensors took the place of.
struct Decoder::Displaced {
  std::map<std::string, Matrix> matrices;
  TensorMap vectors;
  bool tie_word_embeddings = false;
  std::int64_t vocab_size = 0;
};

namespace {

using engine::StepPtr;

std::string embedding_weight() { return usual_name(kEmbeddingRole) + ".weight"; }
std::string head_weight() { return usual_name(kHeadRole) + ".weight"; }

/// Where a model keeps its tensors, by the names of `visit`. A tied head is here too.
struct Places {
  explicit Places(Decoder& model) {
    std::map<const Tensor*, Matrix*> by_weight{{&model.embed_tokens.weight, &model.embed_tokens}};
    for (Layer& layer : model.layers) {
      for (Linear* linear : {&layer.attention.q_proj, &layer.attention.k_proj,
                             &layer.attention.v_proj, &layer.attention.o_proj, &layer.mlp.gate_proj,
                             &layer.mlp.up_proj, &layer.mlp.down_proj}) {
        by_weight.emplace(&linear->weight, linear);
      }
    }
    model.visit([&](const std::string& name, Tensor& tensor) {
      if (const auto found = by_weight.find(&tensor); found != by_weight.end()) {
        matrices.emplace(std::string(schemes::module_of(name)) + ".weight", found->second);
      } else if (name.ends_with("norm.weight") || name.ends_with(".bias")) {
        vectors.emplace(name, &tensor);
      }
    });
    if (model.lm_head.weight.data() != nullptr) matrices.emplace(head_weight(), &model.lm_head);
  }

  std::map<std::string, Matrix*> matrices;
  std::map<std::string, Tensor*> vectors;
};

/// The values that the matrix stands for.
StepPtr values_of(const Matrix& matrix) {
  StepPtr stored = engine::memory_step(matrix.weight);
  if (!matrix.scaling) return stored;
  const Scaling& layout = *matrix.scaling;
  std::map<std::string, StepPtr> parts{{layout.scales, engine::memory_step(matrix.scales.value())}};
  if (matrix.biases) parts.emplace(layout.biases, engine::memory_step(*matrix.biases));
  for (const auto& [name, part] : matrix.other_scales)
    parts.emplace(name, engine::memory_step(part));
  return schemes::decoded_values(
      schemes::weight_of_parts(matrix.weight_name, stored, layout, parts), layout);
}

Checkpoint checkpoint_of(const Places& places, const Config& config, bool is_tied) {
  engine::Entries entries;
  for (const auto& [name, matrix] : places.matrices) {
    if (!is_tied || name != head_weight()) entries.add(name, values_of(*matrix));
  }
  for (const auto& [name, vector] : places.vectors) {
    entries.add(name, engine::memory_step(*vector));
  }
  formats::Description description;
  description.place = fmt::format("the {} decoder", config.architecture);
  description.made_files.emplace(
      formats::kConfigFile,
      fmt::format(R"({{"model_type": {}, "tie_word_embeddings": {}, "hidden_size": {}, )"
                  R"("intermediate_size": {}, "vocab_size": {}, "num_attention_heads": {}, )"
                  R"("num_key_value_heads": {}, "head_dim": {}}})",
                  json_string(config.architecture), is_tied, config.hidden_size,
                  config.intermediate_size, config.vocab_size, config.num_attention_heads,
                  config.num_key_value_heads, config.head_dim));
  return engine::Catalog::make(std::move(description), std::move(entries));
}

/// A decoder has no stacks and no fused matrices, so one adapter gives each matrix one term.
const lora::Term& only_term(const lora::Adapted& tensor) { return tensor.terms.at(-1).front(); }

/// Loads in one pass all that the model gains: whole tensors under their own names, and the parts
/// of each update under those with a suffix.
TensorMap load_parts(const engine::Catalog& model, const lora::FittedAdapter& fit,
                     LoadOptions options) {
  const std::optional<DType> dtype = std::exchange(options.dtype, std::nullopt);
  engine::Entries entries;
  std::map<StepPtr, std::string> first_names;
  std::map<std::string, std::string> aliases;  // So that tied weights stay one.
  const auto add = [&](const std::string& name, const StepPtr& step, DType usual) {
    if (const auto [first, is_new] = first_names.emplace(step, name); !is_new) {
      aliases.emplace(name, first->second);
    } else {
      entries.add(name, engine::cast_step(step, dtype.value_or(usual)));
    }
  };
  for (const auto& [name, tensor] : fit.tensors) {
    const DTypeInfo& own = model.step(model.index_of(tensor.source))->type();
    const DType whole = own.block_elements == 1 ? own.dtype : DType::F32;
    if (tensor.base->shape().size() == 1) {
      add(name, tensor.merged(), whole);
      continue;
    }
    if (tensor.is_replaced) add(name, tensor.base, whole);
    if (tensor.terms.empty()) continue;
    const lora::Term& term = only_term(tensor);
    add(name + ".a", term.right, term.right->dtype());
    add(name + ".b", term.left, term.left->dtype());
    if (term.lengths) entries.add(name + ".scales", term.length_factors(tensor.base));
  }
  TensorMap parts = model.view(std::move(entries)).load(options);
  for (const auto& [name, first] : aliases) parts.emplace(name, parts.at(first));
  return parts;
}

void give_parts(Matrix& matrix, const std::string& name, const lora::Adapted& tensor,
                const TensorMap& parts) {
  if (tensor.is_replaced) {
    matrix = Matrix();
    matrix.weight = parts.at(name);
    matrix.rows = matrix.weight.shape()[0];
    matrix.columns = matrix.weight.shape()[1];
  }
  if (tensor.terms.empty()) return;
  const lora::Term& term = only_term(tensor);
  Lora& lora = matrix.lora.emplace(Lora{parts.at(name + ".a"), parts.at(name + ".b"), term.scale});
  if (!term.lengths) return;
  (term.lines == lora::Lines::Rows ? lora.row_scales : lora.column_scales) =
      parts.at(name + ".scales");
}

}  // namespace

void Decoder::attach(const Adapter& adapter, const LoadOptions& options) {
  Decoder next = *this;
  next.detach();
  const Places places(next);
  const bool is_tied = next.lm_head.weight.data() == next.embed_tokens.weight.data();
  const Checkpoint checkpoint = checkpoint_of(places, config, is_tied);
  const engine::Catalog& model = engine::Catalog::of(checkpoint);
  const lora::AdapterContents& contents = lora::AdapterContents::of(adapter);
  const lora::Matches matches = lora::match_adapters(Model(checkpoint), {&adapter, 1});
  const lora::FittedAdapter fit = fit_adapters(model, matches);
  if (options.on_warning) {
    for (const Warning& warning : contents.warnings) options.on_warning(warning);
  }
  LoadOptions beside_model = options;
  beside_model.device = embed_tokens.weight.device();
  const TensorMap parts = load_parts(model, fit, beside_model);

  Displaced before{{}, {}, next.config.tie_word_embeddings, next.config.vocab_size};
  for (const auto& [name, tensor] : fit.tensors) {
    if (const auto vector = places.vectors.find(name); vector != places.vectors.end()) {
      before.vectors.emplace(name, std::exchange(*vector->second, parts.at(name)));
      continue;
    }
    Matrix& matrix = *places.matrices.at(name);
    if (tensor.is_replaced) before.matrices.emplace(name, matrix);
    give_parts(matrix, name, tensor, parts);
  }
  if (is_tied && !matches.unties) {
    if (before.matrices.contains(embedding_weight()))
      before.matrices.emplace(head_weight(), next.lm_head);
    static_cast<Matrix&>(next.lm_head) = next.embed_tokens;
  }
  next.config.tie_word_embeddings &= next.lm_head.weight.data() == next.embed_tokens.weight.data();
  next.config.vocab_size = fit.new_vocabulary_size.value_or(next.config.vocab_size);
  if (!before.matrices.empty() || !before.vectors.empty()) {
    next.displaced_ = std::make_shared<const Displaced>(std::move(before));
  }
  *this = next;  // A copy, which leaves the layers where they are.
}

void Decoder::detach() {
  const Places places(*this);
  for (const auto& [name, matrix] : places.matrices) matrix->lora.reset();
  const std::shared_ptr<const Displaced> before = std::exchange(displaced_, nullptr);
  if (!before) return;
  for (const auto& [name, matrix] : before->matrices) {
    if (places.matrices.contains(name)) *places.matrices.at(name) = matrix;
  }
  for (const auto& [name, vector] : before->vectors) {
    if (places.vectors.contains(name)) *places.vectors.at(name) = vector;
  }
  config.tie_word_embeddings = before->tie_word_embeddings;
  config.vocab_size = before->vocab_size;
}

}  // namespace loadstone::models
