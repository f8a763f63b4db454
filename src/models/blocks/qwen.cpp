#include "models/blocks/qwen.h"

#include <algorithm>

#include "models/gguf/key_writer.h"
#include "models/hyperparameters.h"

namespace loadstone::models {
namespace {

// llama.cpp has experts in every layer.
constexpr KeyRow kSparseStep = fixed_key("decoder_sparse_step", KeyType::Size, "1");
constexpr KeyRow kDenseLayers = fixed_key("mlp_only_layers", KeyType::Json, "[]");

bool is_sparse_layer(const Hyperparameters& model, int layer) {
  const auto is_this = [&](const auto& item) { return item.integer(0, INT32_MAX) == layer; };
  return model.size(keys::kExperts.key) > 0 && (layer + 1) % model.size(kSparseStep.key) == 0 &&
         std::ranges::none_of(model[kDenseLayers.key].items(), is_this);
}

}  // namespace

KeyRows qwen_expert_keys(std::string_view experts, std::string_view used, std::string_view size,
                         std::string_view normalizes) {
  using namespace keys;
  return {kExperts.with_default(experts).with(&KeyRow::type, KeyType::Count),
          kExpertsUsed.with_default(used),
          kExpertSize.with_default(size).with(&KeyRow::formula,
                                              "intermediate_size / num_experts_per_tok"),
          kSparseStep,
          kDenseLayers,
          kNormalizesChosen.fixed_in_llama_cpp(normalizes)};
}

TensorRows with_qwen_experts(TensorRows decoder, bool has_shared_expert) {
  TensorRows experts = routed_experts();
  if (has_shared_expert) {
    experts =
        with_shared_expert(std::move(experts), {"layers.{layer}.mlp.shared_expert.gate_proj",
                                                "layers.{layer}.mlp.shared_expert.up_proj",
                                                "layers.{layer}.mlp.shared_expert.down_proj"});
    experts.push_back({.role = "shared_expert_gate",
                       .hub = "layers.{layer}.mlp.shared_expert_gate",
                       .gguf = "blk.{layer}.ffn_gate_inp_shexp",
                       .shape = "1, hidden_size",
                       .transforms = {reshape_to("hidden_size")},
                       .kind = WeightClass::Router});
  }
  replace_some_mlps<is_sparse_layer>(decoder, std::move(experts));
  return decoder;
}

void require_experts(gguf::KeyWriter& file) {
  if (file.model().expert_count() == 0) file.refuse("num_experts is 0", "needs experts");
}

Cut delta_net_qkv_cut() {
  const Cut::Part queries_or_keys{"linear_key_size", kLinearKeyHeads};
  return {.axis = 0,
          .parts = {queries_or_keys, queries_or_keys, {"linear_value_size", kLinearKeyHeads}}};
}

TensorRows delta_net_decoder_rows(TensorRows inputs, ByValueHead by_value_head) {
  TensorRows rows = llama_rows({.qkv_bias = keys::kAttentionBias.key,
                                .output_bias = keys::kAttentionBias.key,
                                .qk_norm = true,
                                .norms = {kAddOne}});
  // Each head has its queries, and then the gates of its outputs.
  row_of(rows, "q_proj").shape = "2 * num_attention_heads * head_dim, hidden_size";
  row_of(rows, "mlp_norm").gguf = "blk.{layer}.post_attention_norm";

  Transforms convolution = by_value_head("linear_value_head_dim", "2 * linear_key_size", 0);
  convolution.insert(convolution.begin(), reshape_to("linear_qkv_size, linear_conv_kernel_dim"));
  Transforms decay = by_value_head("1", "0", 0);
  decay.push_back(kNegateExponential);
  const Cut by_head{0, kLinearKeyHeads};
  inputs.insert(inputs.end(),
                {{.role = "mixer_conv",
                  .hub = "layers.{layer}.linear_attn.conv1d",
                  .gguf = "blk.{layer}.ssm_conv1d",
                  .shape = "linear_qkv_size, 1, linear_conv_kernel_dim",
                  .transforms = convolution,
                  .cut = delta_net_qkv_cut(),
                  .kind = WeightClass::Table},
                 parameter_row("mixer_dt_bias", "layers.{layer}.linear_attn.dt_bias",
                               "blk.{layer}.ssm_dt.bias", "linear_num_value_heads", by_head,
                               by_value_head("1", "0", 0)),
                 parameter_row("mixer_a_log", "layers.{layer}.linear_attn.A_log",
                               "blk.{layer}.ssm_a", "linear_num_value_heads", by_head, decay),
                 // This is the one norm that does not add 1 to its weight.
                 norm_row("mixer_norm", "layers.{layer}.linear_attn.norm", "blk.{layer}.ssm_norm",
                          "linear_value_head_dim"),
                 {.role = "mixer_out_proj",
                  .hub = "layers.{layer}.linear_attn.out_proj",
                  .gguf = "blk.{layer}.ssm_out",
                  .shape = "hidden_size, linear_value_size",
                  .transforms = by_value_head("linear_value_head_dim", "0", 1),
                  .cut = {1, kLinearKeyHeads}}});
  add_other_mixer(rows, std::move(inputs));
  return rows;
}

KeyRows delta_net_keys() {
  using namespace keys;
  return {without_rope(kHeadDim).with_default("256"),
          kRotaryShare.with_default("0.25"),
          kRotaryDim,
          kNoAttentionBias,
          kLayerTypes,
          size_key(kDeltaNetLayers.period, "4").with(&KeyRow::formula, "4"),
          size_key("linear_conv_kernel_dim", "4", "ssm.conv_kernel"),
          size_key("linear_key_head_dim", "128", "ssm.state_size"),
          size_key("linear_value_head_dim", "128").fixed_in_llama_cpp("linear_key_head_dim"),
          size_key(kLinearKeyHeads, "16", "ssm.group_count"),
          size_key("linear_num_value_heads", "32", "ssm.time_step_rank"),
          derived_key("linear_key_size", "linear_num_key_heads * linear_key_head_dim"),
          derived_key("linear_value_size", "linear_num_value_heads * linear_value_head_dim",
                      "ssm.inner_size"),
          derived_key("linear_qkv_size", "2 * linear_key_size + linear_value_size")};
}

}  // namespace loadstone::models
