#include "models/blocks/qwen.h"
#include "models/vision/tower.h"

namespace loadstone::models {
namespace {

/// On the Hub the value heads of one key head stand together. llama.cpp wants the first value head
/// of every key head, then the second of each, and so on.
Transforms tiled(std::string_view size, std::string_view start, std::size_t axis) {
  return {{.kind = Transform::Kind::Regroup,
           .sizes = size,
           .groups = kLinearKeyHeads,
           .repeats = "linear_num_value_heads / linear_num_key_heads",
           .start = start,
           .axis = axis}};
}

}  // namespace

Family qwen3_5_family() {
  using namespace keys;
  const Cut by_head{0, kLinearKeyHeads};
  TensorRows rows = delta_net_decoder_rows(
      {{.role = "mixer_qkv_proj",
        .hub = "layers.{layer}.linear_attn.in_proj_qkv",
        .gguf = "blk.{layer}.attn_qkv",
        .shape = "linear_qkv_size, hidden_size",
        .transforms = tiled("linear_value_head_dim", "2 * linear_key_size", 0),
        .cut = delta_net_qkv_cut(),
        .kind = WeightClass::Values},
       {"mixer_z_proj",
        "layers.{layer}.linear_attn.in_proj_z",
        "blk.{layer}.attn_gate",
        "linear_value_size, hidden_size",
        {},
        tiled("linear_value_head_dim", "0", 0),
        by_head},
       {"mixer_b_proj",
        "layers.{layer}.linear_attn.in_proj_b",
        "blk.{layer}.ssm_beta",
        "linear_num_value_heads, hidden_size",
        {},
        tiled("1", "0", 0),
        by_head},
       {"mixer_a_proj",
        "layers.{layer}.linear_attn.in_proj_a",
        "blk.{layer}.ssm_alpha",
        "linear_num_value_heads, hidden_size",
        {},
        tiled("1", "0", 0),
        by_head}},
      tiled);
  add_draft_rows(rows, {kAddOne});
  return {.name = "qwen3_5",
          .title = "Qwen3.5",
          .kind = FamilyKind::Hybrid,
          .model_types = {"qwen3_5", "qwen3_5_text"},
          .usual_class = "Qwen3_5ForCausalLM",
          .keys = with_keys(decoder_keys({.vocab_size = "248320",
                                          .layers = "32",
                                          .positions = "32768",
                                          .hidden_size = "4096",
                                          .mlp_size = "12288",
                                          .heads = "16",
                                          .key_heads = "4"},
                                         delta_net_keys()),
                            {kRopeParameters, kRopeSections.with_default("[11, 11, 10]"),
                             kDraftLayers.spelled("mtp_num_hidden_layers")}),
          .tensors = rows,
          .layer_types = kDeltaNetLayers,
          .extras = {{{"*visual.*"}, kVisionTower}},
          .tower = &qwen3_5_tower(),
          .draft_names = {{"mtp.fc.", "eh_proj."},
                          {"mtp.pre_fc_norm_embedding.", "enorm."},
                          {"mtp.pre_fc_norm_hidden.", "hnorm."},
                          {"mtp.norm.", "shared_head.norm."},
                          {"mtp.layers.0.", ""}},
          .mlx_lm = {.needs_text_config = true, .shifts_norms = true},
          .llama_cpp = {.name = "qwen35", .period = 4, .has_draft_layers = true}};
}

}  // namespace loadstone::models
