#include "models/architectures.h"

#include <algorithm>

#include "models/names.h"

namespace loadstone::models {

std::span<const Architecture> architectures() {
  static const std::vector<Architecture> table{
      {.name = "gemma3",
       .model_types = {"gemma3", "gemma3_text"},
       .causal_class = "Gemma3ForCausalLM",
       .class_prefixes = {"Gemma3For", "Gemma3Model", "Gemma3TextModel"},
       .defaults = R"({"vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216,
         "num_hidden_layers": 26, "num_attention_heads": 8, "num_key_value_heads": 4,
         "head_dim": 256, "max_position_embeddings": 131072, "rms_norm_eps": 1e-6,
         "hidden_activation": "gelu_pytorch_tanh", "tie_word_embeddings": true,
         "attention_bias": false, "query_pre_attn_scalar": 256, "rope_theta": 1e6,
         "rope_local_base_freq": 1e4, "sliding_window": 4096, "sliding_window_pattern": 6,
         "layer_types": null, "final_logit_softcapping": null,
         "use_bidirectional_attention": false})",
       .qk_norm = true,
       .sandwich_norms = true,
       .norms_add_one = true,
       .scales_embedding = true,
       .llama_cpp = {.window_period = 6, .layers_scaled_by_hidden_size = 62}},
      {.name = "qwen3",
       .model_types = {"qwen3"},
       .causal_class = "Qwen3ForCausalLM",
       .class_prefixes = {"Qwen3For", "Qwen3Model"},
       .defaults = R"({"vocab_size": 151936, "hidden_size": 4096, "intermediate_size": 22016,
         "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 32,
         "head_dim": 128, "max_position_embeddings": 32768, "rms_norm_eps": 1e-6,
         "hidden_act": "silu", "tie_word_embeddings": false, "attention_bias": false,
         "rope_theta": 1e4, "use_sliding_window": false, "sliding_window": 4096,
         "max_window_layers": 28, "layer_types": null})",
       .qk_norm = true},
      {.name = "qwen2",
       .model_types = {"qwen2"},
       .causal_class = "Qwen2ForCausalLM",
       .class_prefixes = {"Qwen2For", "Qwen2Model"},
       .defaults = R"({"vocab_size": 151936, "hidden_size": 4096, "intermediate_size": 22016,
         "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 32,
         "head_dim": null, "max_position_embeddings": 32768, "rms_norm_eps": 1e-6,
         "hidden_act": "silu", "tie_word_embeddings": false, "rope_theta": 1e4,
         "use_sliding_window": false, "sliding_window": 4096, "max_window_layers": 28,
         "layer_types": null})",
       .qkv_bias = true,
       .llama_cpp = {.heads_fill_hidden_size = true}},
      {.name = "llama",
       .model_types = {"llama"},
       .causal_class = "LlamaForCausalLM",
       .class_prefixes = {"LlamaFor", "LLaMAFor", "LlamaModel"},
       .defaults = R"({"vocab_size": 32000, "hidden_size": 4096, "intermediate_size": 11008,
         "num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": null,
         "head_dim": null, "max_position_embeddings": 2048, "rms_norm_eps": 1e-6,
         "hidden_act": "silu", "tie_word_embeddings": false, "attention_bias": false,
         "mlp_bias": false, "rope_theta": 1e4})",
       .llama_cpp = {.pairs_neighbours = true, .has_rope_divisors = true, .has_any_bias = true}},
  };
  return table;
}

const Architecture* find_architecture(std::string_view name) {
  const auto found = std::ranges::find(architectures(), name, &Architecture::name);
  return found == architectures().end() ? nullptr : &*found;
}

std::string architecture_names() {
  std::string names;
  for (const Architecture& each : architectures()) {
    names.append(names.empty() ? "" : ", ").append(each.name);
  }
  return names;
}

std::optional<std::string> architecture_in(const formats::Settings& config) {
  if (std::optional<std::string> type = config["model_type"].text()) {
    for (const Architecture& each : architectures()) {
      if (std::ranges::count(each.model_types, *type) != 0) return std::string(each.name);
    }
    return type;
  }
  for (const formats::Settings& entry : config["architectures"].items()) {
    const std::string class_name = entry.text().value_or("");
    for (const Architecture& each : architectures()) {
      for (const std::string_view prefix : each.class_prefixes) {
        if (class_name.starts_with(prefix)) return std::string(each.name);
      }
    }
  }
  return std::nullopt;
}

std::optional<std::string> architecture_of_tensors(const Checkpoint& checkpoint) {
  const Scope layer = text_scope(Scope(checkpoint)) / "layers" / 0;
  const auto has = [&](const char* module) { return !(layer / module).names().empty(); };
  if (!has(kInputNorm) || !has(kPostAttentionNorm) || !has("self_attn.q_proj") ||
      !has("mlp.gate_proj") || (layer / kInputNorm).contains("bias")) {
    return std::nullopt;
  }
  // A config's `attention_bias` gives all four projections one.
  const bool qkv_bias =
      layer.contains("self_attn.q_proj.bias") && !layer.contains("self_attn.o_proj.bias");
  for (const Architecture& each : architectures()) {
    if (each.qkv_bias == qkv_bias && each.qk_norm == has("self_attn.q_norm") &&
        each.sandwich_norms == has(kPreFeedforwardNorm)) {
      return std::string(each.name);
    }
  }
  return std::nullopt;
}

}  // namespace loadstone::models
