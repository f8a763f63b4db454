#include "models/vision/siglip.h"

#include "models/blocks/decoder.h"
#include "models/blocks/keys.h"

namespace loadstone::models::vision {

KeyRows siglip_keys(const KeyRows& own) {
  return with_keys({keys::kLayers.with_default("12"), keys::kHiddenSize.with_default("768"),
                    keys::kMlpSize.with_default("3072"), keys::kHeads.with_default("12"),
                    keys::kLayerNormEps.with_default("1e-6"), kImageSize.with_default("224"),
                    kPatchSize.with_default("16"), kTowerActivation,
                    fixed_key("num_channels", KeyType::Size, "3"),
                    derived_key(kPatchesPerSide, "image_size / patch_size")},
                   own);
}

TensorRows siglip_rows(const TensorRows& projector) {
  constexpr std::string_view kSquare = "hidden_size, hidden_size";
  TensorRows rows{
      {.role = "patch_embedding",
       .hub = "embeddings.patch_embedding",
       .gguf = "v.patch_embd",
       .shape = "hidden_size, num_channels, patch_size, patch_size",
       .bias = kAlwaysBiased,
       .kind = WeightClass::Table},
      {.role = "position_embedding",
       .hub = "embeddings.position_embedding",
       .gguf = "v.position_embd",
       .shape = "patches_per_side * patches_per_side, hidden_size",
       .kind = WeightClass::Table},
      layer_norm_row("attention_norm", "encoder.layers.{layer}.layer_norm1", "v.blk.{layer}.ln1"),
      linear_row("q_proj", "encoder.layers.{layer}.self_attn.q_proj", "v.blk.{layer}.attn_q",
                 kSquare),
      linear_row("k_proj", "encoder.layers.{layer}.self_attn.k_proj", "v.blk.{layer}.attn_k",
                 kSquare),
      linear_row("v_proj", "encoder.layers.{layer}.self_attn.v_proj", "v.blk.{layer}.attn_v",
                 kSquare),
      linear_row("o_proj", "encoder.layers.{layer}.self_attn.out_proj", "v.blk.{layer}.attn_out",
                 kSquare),
      layer_norm_row("mlp_norm", "encoder.layers.{layer}.layer_norm2", "v.blk.{layer}.ln2"),
      linear_row("up_proj", "encoder.layers.{layer}.mlp.fc1", "v.blk.{layer}.ffn_up",
                 "intermediate_size, hidden_size"),
      linear_row("down_proj", "encoder.layers.{layer}.mlp.fc2", "v.blk.{layer}.ffn_down",
                 "hidden_size, intermediate_size"),
      layer_norm_row("final_norm", "post_layernorm", "v.post_ln")};
  rows.insert(rows.end(), projector.begin(), projector.end());
  return rows;
}

}  // namespace loadstone::models::vision
