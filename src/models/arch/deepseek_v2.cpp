#include "models/blocks/deepseek.h"
#include "models/gguf/config_maker.h"
#include "models/gguf/key_writer.h"

namespace loadstone::models {
namespace {

constexpr KeyRow kChoiceMethod{
    .key = "topk_method", .type = KeyType::Text, .fallback = R"("greedy")"};

void write_deepseek_v2(gguf::KeyWriter& file) {
  write_latent_attention(file);
  if (file.model().or_default(kChoiceMethod.key).text() == "greedy" ||
      !chooses_groups(file.model()))
    return;
  write_expert_groups(file);
  file.warn("topk_method judges a group of experts by its best score", "judges it by its best two");
}

void read_deepseek_v2(gguf::ConfigMaker& config) {
  read_latent_attention(config);
  read_expert_groups(config);
  config[kChoiceMethod.key] = config["n_group"] == 1 ? "greedy" : "group_limited_greedy";
}

}  // namespace

Family deepseek_v2_family() {
  return {.name = "deepseek_v2",
          .title = "DeepSeek V2",
          .kind = FamilyKind::Experts,
          .model_types = {"deepseek_v2"},
          .usual_class = "DeepseekV2ForCausalLM",
          .keys = with_keys(with_keys(decoder_keys({.vocab_size = "102400",
                                                    .layers = "32",
                                                    .positions = "2048",
                                                    .hidden_size = "4096",
                                                    .mlp_size = "11008",
                                                    .heads = "32"},
                                                   {kChoiceMethod}),
                                      latent_attention_keys()),
                            deepseek_expert_keys({.experts = "64",
                                                  .used = "null",
                                                  .size = "1407",
                                                  .shared = "2",
                                                  .dense_layers = "0",
                                                  .scale = "1.0",
                                                  .groups = "null",
                                                  .groups_used = "null"},
                                                 Routing::Softmax)),
          .tensors = with_deepseek_experts(latent_attention_rows(), Routing::Softmax),
          .stacks = expert_stacks(),
          .mlx_lm = {.head = MlxLmHead::NeverTied,
                     .unquantized_roles = {"router"},
                     .needed_keys = {"rope_scaling"}},
          .llama_cpp = {.name = "deepseek2",
                        .yarn_multiplier = YarnMultiplier::ScalesScores,
                        .approximates_yarn = true,
                        .unadapted_roles = latent_attention_unadapted_roles(),
                        .write = write_deepseek_v2,
                        .read = read_deepseek_v2}};
}

}  // namespace loadstone::models
