#include "models/blocks/decoder.h"
#include "models/gguf/config_maker.h"
#include "models/gguf/key_writer.h"
#include "models/rope.h"

namespace loadstone::models {
namespace {

constexpr KeyRow kNormBias = fixed_key("norm_bias", KeyType::Flag, "false");
constexpr KeyRow kClassifierBias = fixed_key("classifier_bias", KeyType::Flag, "false");
constexpr KeyRow kClassifierPooling{
    .key = "classifier_pooling", .type = KeyType::Text, .fallback = R"("cls")"};

TensorRows modernbert_rows() {
  using namespace keys;
  TensorRows rows = llama_rows({.output_bias = kAttentionBias.key, .mlp_bias = kMlpBias.key});
  replace_roles(rows, {"q_proj", "k_proj", "v_proj"},
                {fused_qkv_row("layers.{layer}.attn.Wqkv", kAttentionBias.key)});
  replace_roles(rows, {"gate_proj", "up_proj"}, {fused_gate_up_row("layers.{layer}.mlp.Wi")});
  row_of(rows, "gate_up_proj").bias = kMlpBias.key;
  rename_on_hub(rows, {{kEmbeddingRole, "embeddings.tok_embeddings"},
                       {"attention_norm", "layers.{layer}.attn_norm"},
                       {"o_proj", "layers.{layer}.attn.Wo"},
                       {"mlp_norm", "layers.{layer}.mlp_norm"},
                       {"down_proj", "layers.{layer}.mlp.Wo"},
                       {kFinalNormRole, "final_norm"}});
  // The embedding's norm serves the first layer.
  insert_after(rows, kEmbeddingRole,
               {norm_row("embedding_norm", "embeddings.norm", "token_embd_norm")});
  row_of(rows, "attention_norm").is_in_layer = [](const Hyperparameters& /*model*/, int layer) {
    return layer != 0;
  };

  TensorRows head{{"pooler", "head.dense", "cls", "hidden_size, hidden_size", kClassifierBias.key},
                  norm_row("pooler_norm", "head.norm", "cls.norm")};
  for (TensorRow& row : head) {
    row.is_head = row.may_linger = true;
    row.is_in_layer = [](const Hyperparameters& model, int /*layer*/) {
      return model.is_classifier();
    };
  }
  head.push_back(classifier_row("classifier", kAlwaysBiased));
  replace_roles(rows, {kHeadRole}, head);
  for (TensorRow& row : rows) {
    if (row.kind == WeightClass::Norm) row.bias = kNormBias.key;
  }
  return rows;
}

void write_modernbert(gguf::KeyWriter& file) {
  if (rope_of(file.model(), true).type != "default")
    file.refuse("its rope is scaled", "would scale only that of the full layers");
  if (file.model().is_classifier() &&
      file.model().or_default(kClassifierPooling.key).text() != "mean") {
    file.refuse("classifier_pooling is not mean", "classifies the mean of all tokens");
  }
}

}  // namespace

Family modernbert_family() {
  using namespace keys;
  return {.name = "modernbert",
          .title = "ModernBERT",
          .kind = FamilyKind::Embedding,
          .model_types = {"modernbert"},
          .usual_class = "ModernBertModel",
          .keys = {kVocabSize.with_default("50368"),
                   kLayers.with_default("22"),
                   kPositions.with_default("8192"),
                   kHiddenSize.with_default("768"),
                   kMlpSize.with_default("1152"),
                   kHeads.with_default("12"),
                   kDerivedKeyHeads,
                   kDerivedHeadDim,
                   kLayerNormEps.spelled("norm_eps"),
                   kGeluActivation.spelled("hidden_activation"),
                   kNormBias,
                   kNoAttentionBias,
                   kMlpBias.fixed_in_llama_cpp("false"),
                   kClassifierBias,
                   fixed_key("classifier_activation", KeyType::Text, R"("gelu")"),
                   kClassifierPooling,
                   kRopeTheta.spelled("global_rope_theta").with_default("1.6e5"),
                   kSlidingTheta.spelled("local_rope_theta"),
                   kWindow.spelled("local_attention").with_default("128"),
                   size_key("global_attn_every_n_layers", "3"),
                   kLayerTypes},
          .tensors = modernbert_rows(),
          .layer_types = {.period = "global_attn_every_n_layers", .period_starts_full = true},
          .sliding_rope = SlidingRope::Own,
          .is_causal = false,
          .extras = {{{"decoder.*"}, "its head for pretraining"}},
          .llama_cpp = {
              .name = "modern-bert",
              .period = 3,
              .write = write_modernbert,
              .read = [](gguf::ConfigMaker& config) { config[kClassifierPooling.key] = "mean"; }}};
}

}  // namespace loadstone::models
