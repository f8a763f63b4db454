#include "models/blocks/decoder.h"
#include "models/gguf/key_writer.h"

namespace loadstone::models {

Family phi3_family() {
  using namespace keys;
  TensorRows rows = llama_rows({});
  replace_roles(rows, {"q_proj", "k_proj", "v_proj"},
                {fused_qkv_row("layers.{layer}.self_attn.qkv_proj")});
  replace_roles(rows, {"gate_proj", "up_proj"},
                {fused_gate_up_row("layers.{layer}.mlp.gate_up_proj")});
  return {
      .name = "phi3",
      .title = "Phi-3 and Phi-4",
      .model_types = {"phi3"},
      .usual_class = "Phi3ForCausalLM",
      .keys = decoder_keys(
          {.vocab_size = "32064",
           .layers = "32",
           .positions = "4096",
           .hidden_size = "3072",
           .mlp_size = "8192",
           .heads = "32",
           .eps = "1e-5"},
          {without_rope(kFillingHeadDim), kRotaryShare, kRotaryDim, kWindow.with_default("null"),
           size_key("original_max_position_embeddings", "4096", gguf::kRopeContext)
               .with(&KeyRow::formula, kPositions.key)}),
      .tensors = rows,
      .layer_types = {.is_full = has_no_window},
      .mlx_lm = {.assumed_sizes = {kHeadsFillHiddenSize}},
      .llama_cpp = {
          .name = "phi3", .rope_tensors = RopeTensors::LongRope, .ignores_windows = true}};
}

}  // namespace loadstone::models
