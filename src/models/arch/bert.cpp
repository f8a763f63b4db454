#include "models/blocks/decoder.h"
#include "models/gguf/key_writer.h"

namespace loadstone::models {
namespace {

constexpr KeyRow kTokenTypes{.key = "type_vocab_size",
                             .fallback = "2",
                             .gguf = "tokenizer.ggml.token_type_count",
                             .gguf_rows_of = "embed_token_types"};

TensorRow bert_norm(std::string_view role, std::string_view hub, std::string_view gguf) {
  TensorRow row = norm_row(role, hub, gguf);
  row.bias = kAlwaysBiased;
  return row;
}

TensorRow bert_linear(std::string_view role, std::string_view hub, std::string_view gguf, Cut cut,
                      WeightClass kind, std::string_view shape = "hidden_size, hidden_size") {
  return {role, hub, gguf, shape, kAlwaysBiased, {}, std::move(cut), kind};
}

/// Each norm follows the sum of its block's input and output.
TensorRows bert_rows() {
  return {
      {.role = kEmbeddingRole,
       .hub = "embeddings.word_embeddings",
       .gguf = "token_embd",
       .shape = "vocab_size, hidden_size",
       .cut = {0},
       .kind = WeightClass::Embedding},
      {.role = "embed_positions",
       .hub = "embeddings.position_embeddings",
       .gguf = "position_embd",
       .shape = "max_position_embeddings, hidden_size",
       .kind = WeightClass::Table},
      {.role = "embed_token_types",
       .hub = "embeddings.token_type_embeddings",
       .gguf = "token_types",
       .shape = "type_vocab_size, hidden_size",
       .kind = WeightClass::Table},
      bert_norm("embedding_norm", "embeddings.LayerNorm", "token_embd_norm"),
      bert_linear("q_proj", "encoder.layer.{layer}.attention.self.query", "blk.{layer}.attn_q",
                  {0, keys::kHeads.key}, WeightClass::Queries),
      bert_linear("k_proj", "encoder.layer.{layer}.attention.self.key", "blk.{layer}.attn_k",
                  {0, keys::kKeyHeads.key}, WeightClass::Keys),
      bert_linear("v_proj", "encoder.layer.{layer}.attention.self.value", "blk.{layer}.attn_v",
                  {0, keys::kKeyHeads.key}, WeightClass::Values),
      bert_linear("o_proj", "encoder.layer.{layer}.attention.output.dense",
                  "blk.{layer}.attn_output", {1, keys::kHeads.key}, WeightClass::AttentionOutput),
      bert_norm("attention_sum_norm", "encoder.layer.{layer}.attention.output.LayerNorm",
                "blk.{layer}.attn_output_norm"),
      bert_linear("up_proj", "encoder.layer.{layer}.intermediate.dense", "blk.{layer}.ffn_up", {0},
                  WeightClass::Up, "intermediate_size, hidden_size"),
      bert_linear("down_proj", "encoder.layer.{layer}.output.dense", "blk.{layer}.ffn_down", {1},
                  WeightClass::Down, "hidden_size, intermediate_size"),
      bert_norm("mlp_sum_norm", "encoder.layer.{layer}.output.LayerNorm",
                "blk.{layer}.layer_output_norm"),
      {.role = "pooler",
       .hub = "pooler.dense",
       .gguf = "cls",
       .shape = "hidden_size, hidden_size",
       .bias = kAlwaysBiased,
       .is_optional = true},
      classifier_row("classifier", kAlwaysBiased),
      {.role = "answer_span",
       .hub = "qa_outputs",
       .gguf = "",
       .shape = "any, hidden_size",
       .bias = kAlwaysBiased,
       .is_head = true,
       .is_optional = true}};
}

void write_bert(gguf::KeyWriter& file) {
  if (file.model().is_classifier() && file.model().size(kTokenTypes.key) > 1) {
    file.warn("the second text of a pair has a token type of its own",
              "gives every token the first type");
  }
}

}  // namespace

Family bert_family() {
  using namespace keys;
  return {
      .name = "bert",
      .title = "BERT",
      .kind = FamilyKind::Embedding,
      .model_types = {"bert"},
      .usual_class = "BertModel",
      .keys = {kVocabSize.with_default("30522"), kLayers.with_default("12"),
               kPositions.with_default("512"), kHiddenSize.with_default("768"),
               kMlpSize.with_default("3072"), kHeads.with_default("12"), kDerivedKeyHeads,
               kDerivedHeadDim, kGeluActivation, kTokenTypes,
               fixed_key("is_decoder", KeyType::Flag, "false"),
               fixed_key("position_embedding_type", KeyType::Text, R"("absolute")"),
               kLayerNormEps.with_default("1e-12")},
      .tensors = bert_rows(),
      .body_prefix = "bert",
      .is_causal = false,
      .buffers = {"*embeddings.position_ids", "*embeddings.token_type_ids"},
      .extras = {{{"cls.predictions.*", "cls.seq_relationship.*"}, "its heads for pretraining"}},
      .older_suffixes = {{"LayerNorm.gamma", "LayerNorm.weight"},
                         {"LayerNorm.beta", "LayerNorm.bias"}},
      .llama_cpp = {.name = "bert", .write = write_bert}};
}

}  // namespace loadstone::models
