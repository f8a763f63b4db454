#include "models/gguf/key_types.h"

#include <algorithm>
#include <ranges>
#include <vector>

namespace loadstone::models::gguf {
namespace {

/// Keys that begin alike and have the same types.
struct TypedKeys {
  std::string_view prefix;
  std::vector<MetadataType> types;
  std::string_view names;  ///< What follows the prefix and a dot, with spaces between.
};

/// The prefix that stands for the name of the model's architecture.
constexpr std::string_view kAnyArchitecture = "{arch}";

std::vector<TypedKeys> make_typed_keys() {
  using Item = MetadataType::Item;
  constexpr MetadataType kText{Item::Text};
  constexpr MetadataType kBool{Item::Bool};
  constexpr MetadataType kU32{Item::U32};
  constexpr MetadataType kI32{Item::I32};
  constexpr MetadataType kF32{Item::F32};
  const auto list = [](MetadataType type) { return MetadataType{type.item, true}; };
  return {
      {"general",
       {kText},
       "architecture type name author version url description license source.url "
       "source.huggingface.repository sampling.sequence"},
      {"general",
       {kU32},
       "alignment file_type quantization_version base_model.count dataset.count"},
      // Model cards want lists here. llama.cpp does not read these two, so text does no harm.
      {"general", {list(kText), kText}, "tags languages"},
      {"general.sampling", {kI32}, "top_k penalty_last_n mirostat"},
      {"general.sampling",
       {kF32},
       "top_p min_p temp xtc_probability xtc_threshold penalty_repeat mirostat_tau mirostat_eta"},

      {"tokenizer", {kText}, "chat_template huggingface.json rwkv.world ggml.model ggml.pre"},
      {"tokenizer", {list(kText)}, "chat_templates ggml.tokens ggml.merges"},
      {"tokenizer.ggml", {list(kF32)}, "scores"},
      {"tokenizer.ggml", {list(kI32), list(kU32)}, "token_type"},
      {"tokenizer.ggml", {list({Item::U8}), list({Item::I8})}, "precompiled_charsmap"},
      {"tokenizer.ggml",
       {kU32},
       "token_type_count bos_token_id eos_token_id eot_token_id eom_token_id unknown_token_id "
       "seperator_token_id padding_token_id cls_token_id mask_token_id fim_pre_token_id "
       "fim_suf_token_id fim_mid_token_id fim_pad_token_id fim_rep_token_id fim_sep_token_id "
       "prefix_token_id suffix_token_id middle_token_id"},
      {"tokenizer.ggml",
       {kBool},
       "add_bos_token add_eos_token add_sep_token add_space_prefix remove_extra_whitespaces "
       "normalizer.lowercase"},

      {kAnyArchitecture,
       {kU32},
       // Sizes.
       "vocab_size context_length embedding_length embedding_length_out "
       "embedding_length_per_layer_input features_length block_count leading_dense_block_count "
       "decoder_block_count decoder_start_token_id nextn_predict_layers n_deepstack_layers "
       "full_attention_interval altup.active_idx altup.num_inputs "
       // Experts.
       "expert_count expert_used_count expert_shared_count expert_group_count "
       "expert_group_used_count experts_per_group expert_gating_func expert_feed_forward_length "
       "expert_shared_feed_forward_length expert_chunk_feed_forward_length moe_every_n_layers "
       "moe_latent_size interleave_moe_layer_step "
       // Attention and its rope.
       "attention.key_length attention.value_length attention.key_length_mla "
       "attention.value_length_mla attention.key_length_swa attention.value_length_swa "
       "attention.group_norm_groups attention.q_lora_rank attention.kv_lora_rank "
       "attention.decay_lora_rank attention.iclr_lora_rank attention.gate_lora_rank "
       "attention.value_residual_mix_lora_rank attention.relative_buckets_count "
       "attention.sliding_window attention.temperature_length attention.shared_kv_layers "
       "attention.indexer.head_count attention.indexer.key_length attention.indexer.top_k "
       "rope.dimension_count rope.dimension_count_swa rope.scaling.original_context_length "
       // Recurrent and convolutional layers.
       "ssm.conv_kernel ssm.inner_size ssm.state_size ssm.time_step_rank ssm.group_count "
       "kda.head_dim wkv.head_size shortconv.l_cache rescale_every_n_layers time_mix_extra_dim "
       "time_decay_extra_dim token_shift_count posnet.embedding_length posnet.block_count "
       "convnext.embedding_length convnext.block_count "
       // Embedding models.
       "pooling_type dense_2_feat_in dense_2_feat_out dense_3_feat_in dense_3_feat_out"},
      {kAnyArchitecture,
       {kF32},
       "logit_scale residual_scale embedding_scale expert_weights_scale expert_group_scale "
       "attn_logit_softcapping router_logit_softcapping final_logit_softcapping "
       "attention.max_alibi_bias attention.clamp_kqv attention.layer_norm_epsilon "
       "attention.layer_norm_rms_epsilon attention.group_norm_epsilon attention.scale "
       "attention.output_scale attention.value_scale attention.temperature_scale "
       "rope.freq_base rope.freq_base_swa rope.scale_linear rope.scaling.factor "
       "rope.scaling.alpha rope.scaling.attn_factor rope.scaling.yarn_log_multiplier "
       "rope.scaling.yarn_ext_factor rope.scaling.yarn_attn_factor rope.scaling.yarn_beta_fast "
       "rope.scaling.yarn_beta_slow"},
      {kAnyArchitecture,
       {kBool},
       "use_parallel_residual expert_weights_norm swin_norm attention.causal "
       "rope.scaling.finetuned ssm.dt_b_c_rms"},
      {kAnyArchitecture, {kText}, "tensor_data_layout rope.scaling.type"},
      {kAnyArchitecture, {list(kText)}, "classifier.output_labels"},
      {kAnyArchitecture, {list(kI32), list(kU32)}, "rope.dimension_sections"},
      {kAnyArchitecture, {list(kF32)}, "activation_sparsity_scale"},
      // These have one value for all layers, or a list with a value for each.
      {kAnyArchitecture,
       {kU32, list(kI32), list(kU32)},
       "feed_forward_length attention.head_count attention.head_count_kv"},
      {kAnyArchitecture,
       {kU32, list(kBool), list(kI32), list(kU32)},
       "attention.sliding_window_pattern"},
      {kAnyArchitecture, {kF32, list(kF32)}, "swiglu_clamp_exp swiglu_clamp_shexp"},
      {"xielu", {kF32, list(kF32)}, "alpha_n alpha_p beta eps"},
      // llama.cpp compares this one with the word `true`, so text serves as well.
      {"diffusion", {kBool, kText}, "shift_logits"},

      {"adapter", {kText}, "type lora.task_name lora.prompt_prefix"},
      {"adapter", {kF32}, "lora.alpha"},
      {"adapter", {list(kU32)}, "alora.invocation_tokens"},

      {"clip",
       {kText},
       "projector_type vision.projector_type audio.projector_type vision.mm_patch_merge_type"},
      {"clip", {kBool}, "has_vision_encoder has_audio_encoder use_gelu use_silu"},
      {"clip", {kI32}, "minicpmv_version"},
      {"clip", {kU32}, "minicpmv_query_num"},
      {"clip", {kF32}, "vision.attention.layer_norm_epsilon audio.attention.layer_norm_epsilon"},
      {"clip.vision",
       {kU32},
       "embedding_length feed_forward_length block_count projection_dim attention.head_count "
       "attention.head_count_kv image_size image_min_pixels image_max_pixels patch_size "
       "preproc_min_tiles preproc_max_tiles preproc_image_size projector.scale_factor "
       "spatial_merge_size n_wa_pattern window_size sam.head_count sam.block_count "
       "sam.embedding_length"},
      {"clip.vision", {list(kF32)}, "image_mean image_std"},
      {"clip.vision", {list(kBool)}, "is_deepstack_layers"},
      {"clip.vision",
       {list(kI32), list(kU32)},
       "feature_layer image_grid_pinpoints wa_layer_indexes wa_pattern_mode"},
      {"clip.audio",
       {kU32},
       "embedding_length feed_forward_length block_count projection_dim attention.head_count "
       "attention.head_count_kv num_mel_bins chunk_size conv_kernel_size max_pos_emb "
       "projector.stack_factor projector.window_size projector.downsample_rate "
       "projector.head_count"},
  };
}

}  // namespace

std::span<const MetadataType> types_of_key(std::string_view key, std::string_view architecture) {
  static const std::vector<TypedKeys> table = make_typed_keys();
  for (const TypedKeys& row : table) {
    const std::string_view prefix = row.prefix == kAnyArchitecture ? architecture : row.prefix;
    if (prefix.empty() || !key.starts_with(prefix)) continue;
    if (!key.substr(prefix.size()).starts_with('.')) continue;
    for (const auto name : std::views::split(row.names, ' ')) {
      if (std::ranges::equal(name, key.substr(prefix.size() + 1))) return row.types;
    }
  }
  return {};
}

}  // namespace loadstone::models::gguf
