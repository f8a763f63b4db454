#include <algorithm>

#include "models/vision/qwen_vit.h"

namespace loadstone::models {
namespace {

constexpr KeyRow kGridPositions = size_key("num_position_embeddings", "2304");
/// The output of each of these layers has a projector of its own, and is added to one of the first
/// layers of the text model.
constexpr KeyRow kDeepstackLayers{
    .key = "deepstack_visual_indexes", .type = KeyType::Json, .fallback = "[8, 16, 24]"};

bool is_deepstack_layer(const Hyperparameters& tower, int layer) {
  return std::ranges::count(vision::listed_layers(tower, kDeepstackLayers.key), layer) != 0;
}

void write_qwen3_5_tower(gguf::KeyWriter& encoder, gguf::KeyWriter& preprocessor) {
  const Hyperparameters& tower = encoder.model();
  vision::write_qwen_vit(encoder, preprocessor);
  const std::int64_t side = vision::whole_root(tower.size(kGridPositions.key));
  if (side * side != tower.size(kGridPositions.key)) {
    tower[kGridPositions.key].refuse("which is no square");
  }
  encoder.set_size(vision::kImageSize.gguf, side * tower.size(vision::kPatchSize.key));
}

void write_qwen3_vl_tower(gguf::KeyWriter& encoder, gguf::KeyWriter& preprocessor) {
  write_qwen3_5_tower(encoder, preprocessor);
  MetadataValue::List flags;
  for (int layer = 0; layer < encoder.model().layer_count(); ++layer) {
    flags.emplace_back(is_deepstack_layer(encoder.model(), layer));
  }
  encoder.set("is_deepstack_layers", std::move(flags));
}

Tower with_deepstack(Tower tower) {
  TensorRows rows{vision::layer_norm_row("deepstack_norm", "deepstack_merger_list.{layer}.norm",
                                         "v.deepstack.{layer}.norm", "merged_size"),
                  vision::linear_row("deepstack_up", "deepstack_merger_list.{layer}.linear_fc1",
                                     "v.deepstack.{layer}.fc1", "merged_size, merged_size"),
                  vision::linear_row("deepstack_down", "deepstack_merger_list.{layer}.linear_fc2",
                                     "v.deepstack.{layer}.fc2", "out_hidden_size, merged_size")};
  for (TensorRow& row : rows) row.is_in_layer = is_deepstack_layer;
  tower.tensors.insert(std::ranges::find(tower.tensors, "final_norm", &TensorRow::role),
                       rows.begin(), rows.end());
  tower.keys.push_back(kDeepstackLayers);
  tower.write = write_qwen3_vl_tower;
  return tower;
}

}  // namespace

const Tower& qwen3_5_tower() {
  using vision::layer_norm_row;
  using vision::linear_row;
  static const Tower tower{
      .projector_type = "qwen3vl_merger",
      .keys = vision::qwen_vit_keys(
          {.layers = "27", .hidden_size = "1152", .mlp_size = "4304", .patch_size = "16"},
          {kGridPositions}),
      .preprocessor_keys = vision::qwen_preprocessor_keys(),
      .body_prefix = "visual",
      .tensors = {vision::qwen_patch_row(),
                  {.role = "patch_bias",
                   .hub = "patch_embed.proj.bias",
                   .gguf = "v.patch_embd.bias",
                   .shape = "hidden_size",
                   .is_parameter = true},
                  {.role = "position_embedding",
                   .hub = "pos_embed",
                   .gguf = "v.position_embd",
                   .shape = "num_position_embeddings, hidden_size",
                   .kind = WeightClass::Table},
                  layer_norm_row("attention_norm", "blocks.{layer}.norm1", "v.blk.{layer}.ln1"),
                  vision::qwen_qkv_row(),
                  vision::qwen_attention_output_row(),
                  layer_norm_row("mlp_norm", "blocks.{layer}.norm2", "v.blk.{layer}.ln2"),
                  linear_row("up_proj", "blocks.{layer}.mlp.linear_fc1", "v.blk.{layer}.ffn_up",
                             "intermediate_size, hidden_size"),
                  linear_row("down_proj", "blocks.{layer}.mlp.linear_fc2", "v.blk.{layer}.ffn_down",
                             "hidden_size, intermediate_size"),
                  layer_norm_row("final_norm", "merger.norm", "v.post_ln"),
                  linear_row("projector_up", "merger.linear_fc1", "mm.0",
                             "merged_size, merged_size"),
                  linear_row("projector_down", "merger.linear_fc2", "mm.2",
                             "out_hidden_size, merged_size")},
      .divisions = {vision::qwen_patch_division()},
      .write = write_qwen3_5_tower};
  return tower;
}

const Tower& qwen3_vl_tower() {
  static const Tower tower = with_deepstack(qwen3_5_tower());
  return tower;
}

}  // namespace loadstone::models
