// What transformers makes of configs is checked in tests/peers/test_models.py.

#include "loadstone/model_config.h"
#include "loadstone/open.h"
#include "support/model.h"

namespace loadstone::test {
namespace config_test {

using enum ErrorCode;
using models::detect_architecture;
using models::parse_config;

Checkpoint with_layer(const std::vector<std::string>& extra, const std::string& prefix = "model.") {
  TensorMap tensors{{prefix + "norm.weight", {}}};
  std::vector<std::string> names{"input_layernorm.weight", "post_attention_layernorm.weight",
                                 "self_attn.q_proj.weight", "mlp.gate_proj.weight"};
  names.insert(names.end(), extra.begin(), extra.end());
  for (const std::string& name : names) tensors[(prefix + "layers.0.").append(name)] = {};
  return open(tensors);
}

TEST(Detection, TensorNamesDecideWithoutAConfig) {
  const std::string q_norm = "self_attn.q_norm.weight";
  const std::string sandwich = "pre_feedforward_layernorm.weight";
  EXPECT_EQ(detect_architecture(with_layer({})), "llama");
  EXPECT_EQ(detect_architecture(with_layer({"self_attn.q_proj.bias", "self_attn.o_proj.bias"})),
            "llama");
  EXPECT_EQ(detect_architecture(with_layer({"self_attn.q_proj.bias"})), "qwen2");
  EXPECT_EQ(detect_architecture(with_layer({q_norm}, "")), "qwen3");
  EXPECT_EQ(detect_architecture(with_layer({q_norm, sandwich}, "language_model.model.")), "gemma3");
  EXPECT_EQ(detect_architecture(with_layer({sandwich})), std::nullopt);  // Gemma 2.
  EXPECT_EQ(detect_architecture(open(TensorMap{{"wte.weight", {}}})), std::nullopt);
}

TEST(Detection, TheConfigComesFirst) {
  const TempFolder folder;
  std::vector<Stored> tensors;
  for (const std::string& name : with_layer({}).names()) tensors.push_back({name, DType::U8, {0}});
  write_file(folder / "model.safetensors", file_of(tensors));
  expect_error(FileNotFound, {text_of(folder.path()), "no config.json"},
               [&] { models::read_config(open(folder.path())); });
  const auto detected = [&](std::string_view config) {
    write_file(folder / "config.json", config);
    return detect_architecture(open(folder / "model.safetensors"));
  };
  EXPECT_EQ(detected(R"({"model_type": "gemma3_text"})"), "gemma3");
  EXPECT_EQ(detected(R"({"architectures": ["Qwen2ForCausalLM"]})"), "qwen2");
  EXPECT_EQ(detected("{}"), "llama");
  EXPECT_EQ(detected(R"({"model_type": "mistral"})"), "mistral");
  EXPECT_EQ(detected(R"({"model_type": "falcon"})"), "falcon");
  expect_error(Unsupported, {"config.json", "\"falcon\"", "gemma3, qwen3, qwen2, llama"},
               [&] { models::read_config(open(folder.path())); });
  expect_error(Malformed, {"config.json: not valid JSON", "line 2"}, [&] { detected("{\n,"); });
}

TEST(Configs, OrdinaryVariantsReadAsTheCleanOne) {
  const models::Config clean = parse_config(R"({"model_type": "llama", "hidden_size": 64})");
  EXPECT_EQ(clean.head_dim, 2);
  EXPECT_TRUE(clean == parse_config("\xEF\xBB\xBF{\r\n\"model_type\": \"llama\",\r\n"
                                    R"("hidden_size": 1, "hidden_size": 64.0, "head_dim": null,
      "limit": [0, Infinity, -Infinity, NaN], "note": "a \"NaN\" [[", "rope_scaling": null,
      "length": 1000000000000000019884624838656, "sliding_window": 4, "layer_types": 3})"));
}

TEST(Configs, AWrongValueIsRefusedWithItsKey) {
  const auto refused = [](const std::string& entries, ErrorCode code, const std::string& part) {
    expect_error(code, {"the config: ", part},
                 [&] { parse_config(R"({"model_type": "gemma3", )" + entries + "}"); });
  };
  refused(R"("hidden_size": "64")", Malformed, "hidden_size is \"64\", not a whole number");
  refused(R"("vocab_size": null)", Malformed, "vocab_size is null");
  refused(R"("text_config": {"head_dim": 0})", Malformed, "text_config.head_dim is 0");
  refused(R"("head_dim": 3)", Malformed, "3 dimensions");
  refused(R"("num_hidden_layers": 1e9)", Malformed, "1 to 10,000");
  refused(R"("num_key_value_heads": 3)", Malformed, "does not divide the 8");
  refused(R"("rope_theta": Infinity)", Malformed, "rope_theta is \"Infinity\"");
  refused(R"("rope_scaling": {"type": "linear"})", Malformed, "rope_scaling.factor is missing");
  refused(R"("rope_parameters": 7)", Malformed, "rope_parameters is 7, not an object");
  refused(R"("layer_types": ["full_attention"])", Malformed, "26 layers");
  refused(R"("layer_types": ["mamba"])", Unsupported, "layer_types[0] is \"mamba\"");
  refused(R"("partial_rotary_factor": 0.5)", Unsupported, "partial_rotary_factor");
  refused(R"("use_bidirectional_attention": true)", Unsupported, "no decoder");
  refused(R"("is_causal": false)", Unsupported, "no decoder");
  refused(R"("x": )" + std::string(200, '['), LimitExceeded, "nesting");
  expect_error(Malformed, {"not a JSON object"}, [] { parse_config("[]"); });
}

TEST(Configs, AnUnknownRopeIsKeptAndHasNoFrequencies) {
  const models::Rope rope =
      parse_config(R"({"model_type": "llama", "rope_scaling": {"type": "dynamic", "factor": 2}})")
          .layers[0]
          .rope;
  EXPECT_EQ(rope.factor, 2);
  expect_error(Unsupported, {"\"dynamic\""}, [&] { rope.frequencies(8); });
}

}  // namespace config_test
}  // namespace loadstone::test
