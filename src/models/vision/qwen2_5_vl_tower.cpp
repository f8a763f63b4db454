#include <fmt/format.h>

#include "models/vision/qwen_vit.h"

namespace loadstone::models {
namespace {

constexpr KeyRow kUnwindowedLayers{
    .key = "fullatt_block_indexes", .type = KeyType::Json, .fallback = "[7, 15, 23, 31]"};

void write_qwen2_5_vl_tower(gguf::KeyWriter& encoder, gguf::KeyWriter& preprocessor) {
  const Hyperparameters& tower = encoder.model();
  vision::write_qwen_vit(encoder, preprocessor);
  vision::refuse_square_mlp(encoder);
  const std::vector<std::int64_t> full = vision::listed_layers(tower, kUnwindowedLayers.key);
  const std::int64_t period = (full.empty() ? tower.layer_count() : full.front()) + 1;
  std::vector<std::int64_t> periodic;
  for (std::int64_t layer = period - 1; layer < tower.layer_count(); layer += period) {
    periodic.push_back(layer);
  }
  if (full != periodic) {
    encoder.refuse(fmt::format("{} is {}", kUnwindowedLayers.key,
                               tower.or_default(kUnwindowedLayers.key).json()),
                   "can only give full attention to the last of every so many layers");
  }
  encoder.set_size("n_wa_pattern", period);
}

TensorRow tower_rms_norm_row(std::string_view role, std::string_view hub, std::string_view gguf) {
  return {
      .role = role, .hub = hub, .gguf = gguf, .shape = "hidden_size", .kind = WeightClass::Norm};
}

}  // namespace

const Tower& qwen2_5_vl_tower() {
  using vision::linear_row;
  static const Tower tower{
      .projector_type = "qwen2.5vl_merger",
      .keys = vision::qwen_vit_keys(
          {.layers = "32", .hidden_size = "3584", .mlp_size = "3420", .patch_size = "14"},
          {vision::kTowerActivation.with_default(R"("silu")"), kUnwindowedLayers,
           fixed_key("window_size", KeyType::Size, "112"),
           // llama.cpp requires this key, although the tower takes pictures of any size.
           gguf_size(vision::kImageSize.gguf, "40 * patch_size")}),
      .preprocessor_keys = vision::qwen_preprocessor_keys(),
      .body_prefix = "visual",
      .tensors = {vision::qwen_patch_row(),
                  tower_rms_norm_row("attention_norm", "blocks.{layer}.norm1", "v.blk.{layer}.ln1"),
                  vision::qwen_qkv_row(), vision::qwen_attention_output_row(),
                  tower_rms_norm_row("mlp_norm", "blocks.{layer}.norm2", "v.blk.{layer}.ln2"),
                  linear_row("gate_proj", "blocks.{layer}.mlp.gate_proj", "v.blk.{layer}.ffn_gate",
                             "intermediate_size, hidden_size"),
                  linear_row("up_proj", "blocks.{layer}.mlp.up_proj", "v.blk.{layer}.ffn_up",
                             "intermediate_size, hidden_size"),
                  linear_row("down_proj", "blocks.{layer}.mlp.down_proj", "v.blk.{layer}.ffn_down",
                             "hidden_size, intermediate_size"),
                  tower_rms_norm_row("final_norm", "merger.ln_q", "v.post_ln"),
                  linear_row("projector_up", "merger.mlp.0", "mm.0", "merged_size, merged_size"),
                  linear_row("projector_down", "merger.mlp.2", "mm.2",
                             "out_hidden_size, merged_size")},
      .divisions = {vision::qwen_patch_division(),
                    {vision::qwen_qkv_row().role,
                     0,
                     {"v.blk.{layer}.attn_q", "v.blk.{layer}.attn_k", "v.blk.{layer}.attn_v"}}},
      .write = write_qwen2_5_vl_tower};
  return tower;
}

}  // namespace loadstone::models
