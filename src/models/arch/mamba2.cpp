#include "models/blocks/decoder.h"
#include "models/gguf/config_maker.h"
#include "models/gguf/key_writer.h"

namespace loadstone::models {
namespace {

constexpr KeyRow kProjectionBias = fixed_key("use_bias", KeyType::Flag, "false");
constexpr KeyRow kConvolutionBias = fixed_key("use_conv_bias", KeyType::Flag, "true");
constexpr KeyRow kStepLimits{.key = "time_step_limit", .type = KeyType::Json};

TensorRows mamba2_rows() {
  using namespace keys;
  const Cut by_head{0, kHeads.key};
  const Cut::Part inner{"inner_size", kHeads.key};
  const Cut::Part state{"groups_state_size", kKeyHeads.key};
  const Transform as_column = reshape_to("num_attention_heads, 1");
  TensorRow gated_norm =
      norm_row("mixer_norm", "layers.{layer}.mixer.norm", "blk.{layer}.ssm_norm", "inner_size",
               {reshape_to("num_key_value_heads, inner_size / num_key_value_heads")});
  gated_norm.cut = by_head;
  TensorRows rows = llama_rows({});
  rename_on_hub(rows, {{kEmbeddingRole, "embeddings"},
                       {"attention_norm", "layers.{layer}.norm"},
                       {kFinalNormRole, "norm_f"}});
  replace_roles(
      rows,
      {"q_proj", "k_proj", "v_proj", "o_proj", "mlp_norm", "gate_proj", "up_proj", "down_proj"},
      {{.role = "mixer_in_proj",
        .hub = "layers.{layer}.mixer.in_proj",
        .gguf = "blk.{layer}.ssm_in",
        .shape = "inner_size + conv_size + num_attention_heads, hidden_size",
        .bias = kProjectionBias.key,
        .cut = {.axis = 0, .parts = {inner, inner, state, state, {kHeads.key, kHeads.key}}}},
       {.role = "mixer_conv",
        .hub = "layers.{layer}.mixer.conv1d",
        .gguf = "blk.{layer}.ssm_conv1d",
        .shape = "conv_size, 1, conv_kernel",
        .bias = kConvolutionBias.key,
        .transforms = {reshape_to("conv_size, conv_kernel")},
        .cut = {.axis = 0, .parts = {inner, state, state}},
        .kind = WeightClass::Table},
       parameter_row("mixer_dt_bias", "layers.{layer}.mixer.dt_bias", "blk.{layer}.ssm_dt.bias",
                     kHeads.key, by_head),
       parameter_row("mixer_a_log", "layers.{layer}.mixer.A_log", "blk.{layer}.ssm_a", kHeads.key,
                     by_head, {kNegateExponential, as_column}),
       parameter_row("mixer_skip", "layers.{layer}.mixer.D", "blk.{layer}.ssm_d", kHeads.key,
                     by_head, {as_column}),
       gated_norm,
       {.role = "mixer_out_proj",
        .hub = "layers.{layer}.mixer.out_proj",
        .gguf = "blk.{layer}.ssm_out",
        .shape = "hidden_size, inner_size",
        .bias = kProjectionBias.key,
        .cut = {1, kHeads.key}}});
  return rows;
}

void write_mamba2(gguf::KeyWriter& file) {
  const Hyperparameters& model = file.model();
  const std::vector<formats::Settings> limits = model[kStepLimits.key].items();
  if (!limits.empty() && (limits.front().number() != 0 ||
                          limits.back().json().find("Infinity") == std::string::npos)) {
    file.refuse("time_step_limit is " + model[kStepLimits.key].json(), "does not limit the step");
  }
  if (model.size("inner_size") % model.size("state_size") != 0) {
    file.refuse("state_size does not divide twice hidden_size", "needs it to");
  }
}

void read_mamba2(gguf::ConfigMaker& config) {
  for (const KeyRow& row : {keys::kPositions, keys::kHeads}) config.file().pass_over(row.gguf);
}

}  // namespace

/// Its heads stand to its groups as the heads of queries do to those of keys.
Family mamba2_family() {
  using namespace keys;
  return {.name = "mamba2",
          .title = "Mamba2",
          .kind = FamilyKind::Hybrid,
          .model_types = {"mamba2"},
          .usual_class = "Mamba2ForCausalLM",
          .keys = {kVocabSize.with_default("32768"), kLayers.with_default("64"),
                   kHiddenSize.with_default("4096"),
                   size_key(kHeads.key, "128", "ssm.time_step_rank").spelled("num_heads"),
                   size_key(kKeyHeads.key, "8", "ssm.group_count").spelled("n_groups"),
                   fixed_key("expand", KeyType::Size, "2"),
                   size_key(kHeadDim.key, "64")
                       .fixed_in_llama_cpp("2 * hidden_size / num_attention_heads"),
                   size_key("state_size", "128", "ssm.state_size"),
                   size_key("conv_kernel", "4", "ssm.conv_kernel"),
                   derived_key("inner_size", "expand * hidden_size", "ssm.inner_size"),
                   derived_key("groups_state_size", "num_key_value_heads * state_size"),
                   derived_key("conv_size", "inner_size + 2 * groups_state_size"),
                   kRmsNormEps.spelled("layer_norm_epsilon").with_default("1e-5"), kActivation,
                   kTied, kProjectionBias, kConvolutionBias, kStepLimits,
                   // llama.cpp needs these, though such a model has no attention, no MLP and no
                   // longest context.
                   gguf_size(kPositions.gguf, "1048576"), gguf_size(kMlpSize.gguf, "0"),
                   // Its converter writes 0 here, and some of its versions take this for the number
                   // of heads.
                   gguf_size(kHeads.gguf, kHeads.key)},
          .tensors = mamba2_rows(),
          .body_prefix = "backbone",
          .older_suffixes = {{"backbone.embedding.weight", "backbone.embeddings.weight"}},
          .mlx_lm = {.body_prefix = "backbone", .own_keys = {{"intermediate_size", "inner_size"}}},
          .llama_cpp = {.name = "mamba2", .write = write_mamba2, .read = read_mamba2}};
}

}  // namespace loadstone::models
