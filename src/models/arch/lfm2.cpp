#include <algorithm>

#include "models/blocks/decoder.h"
#include "models/gguf/config_maker.h"
#include "models/gguf/key_writer.h"

namespace loadstone::models {
namespace {

constexpr std::string_view kConvLayer = "conv";
constexpr KeyRow kConvBias = fixed_key("conv_bias", KeyType::Flag, "false");
constexpr KeyRow kAttentionLayers{.key = "full_attn_idxs", .type = KeyType::Json};

// The size of the MLP follows from these four.
constexpr KeyRow kNominalMlpSize{
    .key = "block_ff_dim", .fallback = "12288", .other_spelling = "intermediate_size"};
constexpr KeyRow kAdjustsMlp = flag_key("block_auto_adjust_ff_dim", "true");
constexpr KeyRow kMlpMultiplier{
    .key = "block_ffn_dim_multiplier", .type = KeyType::Number, .fallback = "1.0"};
constexpr KeyRow kMlpMultiple = size_key("block_multiple_of", "256");

std::int64_t lfm2_mlp_size(const Hyperparameters& model) {
  const std::int64_t nominal = model.size(kNominalMlpSize.key);
  if (!model.flag(kAdjustsMlp.key)) return nominal;
  const std::int64_t two_thirds = 2 * nominal / 3;
  const std::optional<double> factor = model[kMlpMultiplier.key].number();
  if (!factor) return two_thirds;
  const double scaled = std::clamp<double>(*factor * static_cast<double>(two_thirds), 0, INT32_MAX);
  const std::int64_t multiple = model.size(kMlpMultiple.key);
  return (static_cast<std::int64_t>(scaled) + multiple - 1) / multiple * multiple;
}

bool is_listed_as_attention(const Hyperparameters& model, int layer) {
  const formats::Settings listed = model[kAttentionLayers.key];
  const auto is_this = [&](const auto& item) { return item.integer(0, INT32_MAX) == layer; };
  return !listed.is_set() || std::ranges::any_of(listed.items(), is_this);
}

TensorRows lfm2_rows() {
  TensorRows rows = llama_rows({.qk_norm = true});
  rename_on_hub(rows, {{"attention_norm", "layers.{layer}.operator_norm"},
                       {"q_norm", "layers.{layer}.self_attn.q_layernorm"},
                       {"k_norm", "layers.{layer}.self_attn.k_layernorm"},
                       {"o_proj", "layers.{layer}.self_attn.out_proj"},
                       {"mlp_norm", "layers.{layer}.ffn_norm"},
                       {"gate_proj", "layers.{layer}.feed_forward.w1"},
                       {"up_proj", "layers.{layer}.feed_forward.w3"},
                       {"down_proj", "layers.{layer}.feed_forward.w2"},
                       {kFinalNormRole, "embedding_norm"}});
  row_of(rows, kFinalNormRole).gguf = "token_embd_norm";
  const Cut::Part third{keys::kHiddenSize.key};
  add_other_mixer(rows, {{.role = "mixer_in_proj",
                          .hub = "layers.{layer}.conv.in_proj",
                          .gguf = "blk.{layer}.shortconv.in_proj",
                          .shape = "3 * hidden_size, hidden_size",
                          .bias = kConvBias.key,
                          .cut = {.axis = 0, .parts = {third, third, third}}},
                         {.role = "mixer_conv",
                          .hub = "layers.{layer}.conv.conv",
                          .gguf = "blk.{layer}.shortconv.conv",
                          .shape = "hidden_size, 1, conv_L_cache",
                          .bias = kConvBias.key,
                          .transforms = {reshape_to("hidden_size, conv_L_cache")},
                          .cut = {0},
                          .kind = WeightClass::Table},
                         {.role = "mixer_out_proj",
                          .hub = "layers.{layer}.conv.out_proj",
                          .gguf = "blk.{layer}.shortconv.out_proj",
                          .shape = "hidden_size, hidden_size",
                          .bias = kConvBias.key,
                          .cut = {1}}});
  return rows;
}

// In GGUF, a layer that has no heads for keys is a convolution.

void write_lfm2(gguf::KeyWriter& file) {
  const Hyperparameters& model = file.model();
  file.set_by_layer(keys::kKeyHeads.gguf, [&](int layer) {
    return model.is_full_layer(layer) ? model.size(keys::kKeyHeads.key) : 0;
  });
}

void read_lfm2(gguf::ConfigMaker& config) {
  using namespace keys;
  const std::vector<std::int64_t> key_heads =
      config.file().by_layer(kKeyHeads.gguf, config.layer_count());
  config[kKeyHeads.key] = std::max<std::int64_t>(std::ranges::max(key_heads), 1);
  for (const std::int64_t heads : key_heads)
    config[kLayerTypes.key].push_back(heads == 0 ? kConvLayer : kFullAttention);
  config[kNominalMlpSize.key] = config[kMlpSize.key] = config.file().size(kMlpSize.gguf);
  config[kAdjustsMlp.key] = false;
}

}  // namespace

Family lfm2_family() {
  using namespace keys;
  return {.name = "lfm2",
          .title = "LFM2",
          .kind = FamilyKind::Hybrid,
          .model_types = {"lfm2"},
          .usual_class = "Lfm2ForCausalLM",
          .keys = decoder_keys(
              {.vocab_size = "65536",
               .layers = "32",
               .positions = "128000",
               .hidden_size = "2560",
               .mlp_size = "12288",
               .heads = "32",
               .key_heads = "8",
               .theta = "1e6"},
              {derived_key(kMlpSize.key, {}, kMlpSize.gguf).with(&KeyRow::compute, lfm2_mlp_size),
               kNominalMlpSize, kAdjustsMlp, kMlpMultiplier, kMlpMultiple, kFillingHeadDim,
               kRmsNormEps.spelled("norm_eps").with_default("1e-5"),
               kTied.with_default("true").with(&KeyRow::other_spelling, "tie_embedding"), kConvBias,
               size_key("conv_L_cache", "3", "shortconv.l_cache"), kAttentionLayers, kLayerTypes}),
          .tensors = lfm2_rows(),
          .layer_types = {.other = kConvLayer, .is_full = is_listed_as_attention},
          .mlx_lm = {.head = MlxLmHead::AlwaysTied, .own_keys = {{"block_dim", kHiddenSize.key}}},
          .llama_cpp = {.name = "lfm2", .write = write_lfm2, .read = read_lfm2}};
}

}  // namespace loadstone::models
