#include "models/common_blocks.h"
#include "models/common_keys.h"

namespace loadstone::models {
namespace {

constexpr TensorRow bert_norm(std::string_view role, std::string_view hub, std::string_view gguf) {
  return {role, hub, gguf, "hidden_size", kAlwaysBiased, nullptr, Cut::None, WeightClass::Norm};
}

constexpr TensorRow bert_linear(std::string_view role, std::string_view hub, std::string_view gguf,
                                Cut cut, WeightClass kind = WeightClass::Matrix,
                                std::string_view shape = "hidden_size, hidden_size") {
  return {role, hub, gguf, shape, kAlwaysBiased, nullptr, cut, kind};
}

/// Each norm follows the sum of its block's input and output.
TensorRows bert_rows() {
  return {
      {.role = kEmbeddingRole,
       .hub = "embeddings.word_embeddings",
       .gguf = "token_embd",
       .shape = "vocab_size, hidden_size",
       .cut = Cut::Rows,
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
                  Cut::QueryHeadRows),
      bert_linear("k_proj", "encoder.layer.{layer}.attention.self.key", "blk.{layer}.attn_k",
                  Cut::KeyHeadRows, WeightClass::Keys),
      bert_linear("v_proj", "encoder.layer.{layer}.attention.self.value", "blk.{layer}.attn_v",
                  Cut::KeyHeadRows, WeightClass::Values),
      bert_linear("o_proj", "encoder.layer.{layer}.attention.output.dense",
                  "blk.{layer}.attn_output", Cut::QueryHeadColumns, WeightClass::AttentionOutput),
      bert_norm("attention_sum_norm", "encoder.layer.{layer}.attention.output.LayerNorm",
                "blk.{layer}.attn_output_norm"),
      bert_linear("up_proj", "encoder.layer.{layer}.intermediate.dense", "blk.{layer}.ffn_up",
                  Cut::Rows, WeightClass::Matrix, "intermediate_size, hidden_size"),
      bert_linear("down_proj", "encoder.layer.{layer}.output.dense", "blk.{layer}.ffn_down",
                  Cut::Columns, WeightClass::Down, "hidden_size, intermediate_size"),
      bert_norm("mlp_sum_norm", "encoder.layer.{layer}.output.LayerNorm",
                "blk.{layer}.layer_output_norm"),
      {.role = "pooler",
       .hub = "pooler.dense",
       .gguf = "cls",
       .shape = "hidden_size, hidden_size",
       .bias = kAlwaysBiased,
       .is_optional = true},
      {.role = "classifier",
       .hub = "classifier",
       .gguf = "cls.output",
       .shape = "any, hidden_size",
       .bias = kAlwaysBiased,
       .is_head = true,
       .is_optional = true},
      {.role = "answer_span",
       .hub = "qa_outputs",
       .gguf = "",
       .shape = "any, hidden_size",
       .bias = kAlwaysBiased,
       .is_head = true,
       .is_optional = true}};
}

}  // namespace

Family bert_family() {
  using namespace keys;
  return {
      .name = "bert",
      .title = "BERT",
      .model_types = {"bert"},
      .usual_class = "BertModel",
      .class_prefixes = {"BertFor", "BertModel"},
      .keys = {kVocabSize.with_default("30522"),
               kLayers.with_default("12"),
               kPositions.with_default("512"),
               kHiddenSize.with_default("768"),
               kMlpSize.with_default("3072"),
               kHeads.with_default("12"),
               kActivation.with_default(R"("gelu")"),
               {.key = "type_vocab_size", .fallback = "2", .gguf_rows_of = "embed_token_types"},
               {.key = "is_decoder", .type = KeyType::Flag, .fallback = "false"},
               {.key = "position_embedding_type",
                .type = KeyType::Text,
                .fallback = R"("absolute")"},
               {.key = "layer_norm_eps",
                .type = KeyType::Number,
                .fallback = "1e-12",
                .gguf = "attention.layer_norm_epsilon"}},
      .tensors = bert_rows(),
      .body_prefix = "",
      .is_decoder = false,
      .buffers = {"*embeddings.position_ids"},
      .extras = {{{"cls.predictions.*", "cls.seq_relationship.*"}, "its heads for pretraining"}},
      .older_suffixes = {{"LayerNorm.gamma", "LayerNorm.weight"},
                         {"LayerNorm.beta", "LayerNorm.bias"}},
      // llama.cpp needs its WordPiece vocabulary, which this version does not write.
      .llama_cpp = {.name = "bert", .translation = Translation::Never}};
}

}  // namespace loadstone::models
