// Each option's values are checked against PEFT and mlx-lm in tests/peers/test_lora.py.

#include "loadstone/loadstone.h"
#include "request.h"
#include "support/model.h"
#include "support/watch.h"

namespace loadstone::test {
namespace lora_test {

using enum ErrorCode;
using models::Decoder;

constexpr const char* kRank2 = R"("peft_type": "LORA", "r": 2, "lora_alpha": 3)";
constexpr const char* kUp = "model.layers.0.mlp.up_proj";

class Adapters : public testing::Test {
 protected:
  Tensor random(const Shape& shape) {
    const Tensor tensor = Tensor::empty(DType::F32, shape);
    std::normal_distribution<float> normal(0, 0.3F);
    for (float& value : tensor.span<float>()) value = normal(generator);
    return tensor;
  }

  /// PEFT's tensors of rank 2 for a `Linear`.
  TensorMap lora_for(const std::string& module, std::int64_t rows, std::int64_t columns) {
    return {{module + ".lora_A.weight", random({2, columns})},
            {module + ".lora_B.weight", random({rows, 2})}};
  }

  static TensorMap both(TensorMap some, TensorMap others) {
    some.merge(others);
    return some;
  }

  Adapter adapter(const std::string& settings, const TensorMap& tensors) {
    const auto path = folder / std::to_string(adapters++) / "weights.safetensors";
    write_file(path.parent_path() / "adapter_config.json", "{" + settings + "}");
    save(path, tensors, {.sync = false});
    return open_adapter(path);
  }

  /// A tied Llama of one layer.
  Checkpoint llama() {
    write_file(folder / "llama/config.json", R"({"model_type": "llama", "vocab_size": 40,
      "hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1,
      "num_attention_heads": 2, "tie_word_embeddings": true})");
    TensorMap tensors{{"model.embed_tokens.weight", random({40, 32})},
                      {"model.norm.weight", random({32})}};
    for (const auto& [name, shape] :
         std::map<std::string, Shape>{{"input_layernorm", {32}},
                                      {"post_attention_layernorm", {32}},
                                      {"self_attn.q_proj", {32, 32}},
                                      {"self_attn.k_proj", {32, 32}},
                                      {"self_attn.v_proj", {32, 32}},
                                      {"self_attn.o_proj", {32, 32}},
                                      {"mlp.gate_proj", {64, 32}},
                                      {"mlp.up_proj", {64, 32}},
                                      {"mlp.down_proj", {32, 64}}}) {
      tensors["model.layers.0." + name + ".weight"] = random(shape);
    }
    save(folder / "llama/model.safetensors", tensors, {.sync = false});
    return open(folder / "llama");
  }

  /// DoRA on a projection and on the embedding, and a norm of its own.
  Adapter rich_adapter() {
    return adapter(
        kRank2 + std::string(R"(, "use_dora": true)"),
        both(lora_for(kUp, 64, 32), {{kUp + std::string(".lora_magnitude_vector"), random({64})},
                                     {"model.embed_tokens.lora_embedding_A", random({2, 40})},
                                     {"model.embed_tokens.lora_embedding_B", random({32, 2})},
                                     {"model.embed_tokens.lora_magnitude_vector", random({32})},
                                     {"model.embed_tokens.base_layer.weight", random({40, 32})},
                                     {"model.norm.weight", random({32})}}));
  }

  static std::vector<float> logits(const Decoder& model) {
    const std::vector<std::int64_t> prompt{3, 1, 39, 7};
    return values_in<float>(decode::Request(model, 4).forward(prompt));
  }

  static auto near(const std::vector<float>& expected) {
    return testing::Pointwise(testing::FloatNear(2e-5F), expected);
  }

  const TempFolder folder;
  std::mt19937 generator;
  int adapters = 0;
};

TEST_F(Adapters, GoMlxHasMlxNamesAndPeftOrientation) {
  std::vector<float> zeros(4), a{1, 2, 3, 4}, b{1, 0, 10, 100};
  const Checkpoint model =
      open(TensorMap{{"model.layers.0.q.weight", Tensor::wrap(zeros, {2, 2})}});
  const TensorMap tensors{{"layers.0.q.lora_a", Tensor::wrap(a, {2, 2})},
                          {"layers.0.q.lora_b", Tensor::wrap(b, {2, 2})}};
  const auto merged = [&](const Adapter& each) {
    return values_in<float>(model.merge_lora(each).load("model.layers.0.q.weight"));
  };
  const Adapter go = adapter(R"("rank": 2, "alpha": 6, "lora_layers": ["q"])", tensors);
  EXPECT_THAT(merged(go), testing::ElementsAre(3, 6, 930, 1260));
  EXPECT_THAT(merged(adapter(R"("rank": 2)", tensors)), testing::ElementsAre(2, 4, 620, 840));
  const Adapter mlx = adapter(R"("lora_parameters": {"rank": 2, "scale": 1})", tensors);
  EXPECT_THAT(merged(mlx), testing::ElementsAre(21, 43, 200, 400));
}

TEST_F(Adapters, AnyPartOfAMergedMatrixEqualsThatPartOfTheWhole) {
  constexpr std::int64_t kRows = 301, kColumns = 451;  // Several pieces, and no whole vectors.
  const Checkpoint model = open(TensorMap{{"w.weight", random({kRows, kColumns})}});
  const std::string dora = kRank2 + std::string(R"(, "use_dora": true)");
  for (const Adapter& each : {adapter(kRank2, lora_for("w", kRows, kColumns)),
                              adapter(dora, both(lora_for("w", kRows, kColumns),
                                                 {{"w.lora_magnitude_vector", random({kRows})}})),
                              adapter(dora + R"(, "fan_in_fan_out": true)",
                                      both(lora_for("w", kColumns, kRows),
                                           {{"w.lora_magnitude_vector", random({kColumns})}}))}) {
    const Checkpoint merged = model.merge_lora(each);
    const Tensor whole = merged.load("w.weight", {.threads = 3});
    EXPECT_TRUE(same_bytes(bytes_in(merged.transpose("w.weight").load("w.weight")),
                           bytes_in(whole.transpose().contiguous())));
    for (const Slices& part :
         {Slices{{5, 290, 7}, {3, 450, 11}}, Slices{{}, {450}}, Slices{Slice::at(9), {1, 34}}}) {
      EXPECT_TRUE(same_bytes(bytes_in(merged.slice("w.weight", part).load("w.weight")),
                             bytes_in(whole.slice(part).contiguous())));
    }
    EXPECT_TRUE(same_bytes(bytes_in(model.merge_lora(each, DType::BF16).load("w.weight")),
                           bytes_in(whole.cast(DType::BF16))));
  }
}

TEST_F(Adapters, FactorsOfManyTilesAreReadInEitherOrientation) {
  constexpr std::int64_t kRows = 3, kColumns = 70'001;
  const Tensor base = random({kRows, kColumns}), a = random({2, kColumns}), b = random({kRows, 2});
  std::vector<float> expected = values_in<float>(base);
  const std::span<float> left = b.span<float>(), right = a.span<float>();
  for (std::int64_t i = 0; i < std::ssize(expected); ++i) {
    for (const int k : {0, 1}) {
      expected[i] += 1.5F * left[i / kColumns * 2 + k] * right[k * kColumns + i % kColumns];
    }
  }
  for (const Adapter& each :
       {adapter(kRank2, {{"w.lora_A.weight", a}, {"w.lora_B.weight", b}}),
        adapter(R"("lora_parameters": {"rank": 2, "scale": 1.5})",
                {{"w.lora_a", a.transpose()}, {"w.lora_b", b.transpose()}})}) {
    const Tensor merged = open(TensorMap{{"w.weight", base}}).merge_lora(each).load("w.weight");
    EXPECT_TRUE(std::ranges::equal(merged.span<float>(), expected,
                                   [](float x, float y) { return std::abs(x - y) < 1e-6F; }));
  }
}

TEST_F(Adapters, MergesStack) {
  Checkpoint lazy = open(TensorMap{{"w.weight", random({300, 300})}});
  TensorMap one_by_one = lazy.load();
  for (int i = 0; i < 6; ++i) {  // More than a worker keeps the factors of.
    const Adapter each = adapter(kRank2, lora_for("w", 300, 300));
    lazy = lazy.merge_lora(each);
    one_by_one = open(one_by_one).merge_lora(each).load();
  }
  EXPECT_TRUE(same_bytes(bytes_in(lazy.load("w.weight")), bytes_in(one_by_one.at("w.weight"))));
}

TEST_F(Adapters, MergingIsLazyAndStreams) {
  constexpr std::int64_t kRows = 4096, kColumns = 2048;
  const std::string header = file_of({{"w.weight", DType::F32, {kRows, kColumns}}});
  const auto source = std::make_shared<WatchedSource>(header, header.size() + kRows * kColumns * 4);
  const Checkpoint model = open(source);
  const Adapter lora = adapter(kRank2, lora_for("w", kRows, kColumns));
  const std::uint64_t before = memory().active;
  source->bytes_read = 0;
  const Checkpoint merged = model.merge_lora(lora);
  EXPECT_EQ(source->bytes_read, 0);

  reset_peak();
  std::uint64_t delivered = 0;
  for (const Chunk& chunk : merged.chunks({.threads = 2})) delivered += chunk.bytes.size();
  EXPECT_EQ(delivered, kRows * kColumns * 4);
  EXPECT_EQ(source->bytes_read, delivered);
  const std::uint64_t merging = memory().peak;
  EXPECT_EQ(memory().active, before);
  reset_peak();
  for (const Chunk& chunk : model.chunks({.threads = 2})) delivered -= chunk.bytes.size();
  EXPECT_LT(merging, memory().peak + kMebibyte);
}

TEST_F(Adapters, AQuantisedBaseIsDecodedWhereItChanges) {
  const Adapter lora = adapter(kRank2, lora_for(kUp, 64, 32));
  const std::string name = kUp + std::string(".weight");
  for (const Checkpoint& base :
       {llama().quantize("Q8_0"), llama().quantize("mlx-4", {.group_size = 32})}) {
    const Checkpoint merged = base.merge_lora(lora);
    EXPECT_TRUE(same_bytes(bytes_in(merged.load(name)),
                           bytes_in(base.dequantize().merge_lora(lora).load(name))));
    EXPECT_FALSE(merged.contains(kUp + std::string(".scales")));
    const std::string other = "model.layers.0.mlp.down_proj.weight";
    EXPECT_EQ(merged.info(other).dtype, base.info(other).dtype);
    EXPECT_NE(merged.info(other).dtype, DType::F32);
  }
}

TEST_F(Adapters, WhatWouldNotBeAppliedIsRefusedByName) {
  const TensorMap plain = lora_for(kUp, 64, 32);
  const auto refused = [&](ErrorCode code, const std::string& said, const std::string& settings,
                           const TensorMap& more = {}) {
    SCOPED_TRACE(said);
    expect_error(code, {said}, [&] { adapter(kRank2 + settings, both(more, plain)); });
  };
  refused(Unsupported, "peft_type is \"IA3\"", R"(, "peft_type": "IA3")");
  refused(Unsupported, "layer_replication", R"(, "layer_replication": [[0, 1]])");
  refused(Unsupported, "use_something_new", R"(, "use_something_new": true)");
  refused(Unsupported, "rewrites the base", R"(, "init_lora_weights": "pissa_niter_4")");
  refused(Unsupported, "(?!x)", R"json(, "alpha_pattern": {"(?!x)": 1})json");
  refused(Malformed, "r is 0", R"(, "r": 0)");
  refused(ShapeMismatch, "gives it rank 4", R"(, "rank_pattern": {"up_proj": 4})");
  // The first that is written wins, though it sorts last.
  refused(ShapeMismatch, "gives it rank 4", R"(, "rank_pattern": {"up_proj": 4, ".*": 2})");
  refused(Malformed, "magnitudes are missing", R"(, "use_dora": true)");
  refused(Malformed, "lora_B.bias", R"(, "lora_bias": true)");
  refused(TensorUnused, "target_modules", R"(, "target_modules": ["q_proj"])");
  refused(TensorUnused, "exclude_modules", R"(, "exclude_modules": ["mlp.up_proj"])");
  refused(TensorUnused, "layers_to_transform",
          R"(, "target_modules": ["up_proj"], "layers_to_transform": 1)");
  refused(TensorUnused, "x.lora_E", "", {{"x.lora_E", random({2})}});
  refused(TensorNotFound, "B is missing", "", {{"x.lora_A.weight", random({2, 4})}});
  refused(Malformed, "no values", "", {{"x.lora_A.weight", random({0})}});
  refused(DuplicateName, "one adapter at a time", "",
          {{kUp + std::string(".lora_A.other.weight"), random({2, 32})}});
  refused(ShapeMismatch, "a convolution with groups", "",
          {{"x.lora_A.weight", random({2, 4, 3, 3})}, {"x.lora_B.weight", random({4, 1, 1, 1})}});
  adapter(kRank2 + std::string(R"(, "new_flag": false, "new_list": [], "new_config": null)"),
          plain);

  const TensorMap mlx{{"x.lora_a", random({8, 2})}, {"x.lora_b", random({2, 8})}};
  expect_error(ShapeMismatch, {"go-mlx's orientation"}, [&] { adapter(R"("rank": 2)", mlx); });
  expect_error(Malformed, {"lora_parameters.scale is missing"},
               [&] { adapter(R"("lora_parameters": {"rank": 2, "alpha": 4})", mlx); });
  expect_error(FileNotFound, {"give the folder of one"}, [&] { open_adapter(folder.path()); });
  std::filesystem::create_directory(folder / "empty");
  expect_error(FileNotFound, {"adapter_config.json"}, [&] { open_adapter(folder / "empty"); });
  expect_error(FileNotFound, {"adapter_model.safetensors"}, [&] { open_adapter(folder / "0"); });
}

TEST_F(Adapters, WhatDoesNotFitTheModelIsRefusedAndChangesNothing) {
  const Checkpoint base = llama();
  Decoder model = models::load_decoder(base);
  model.attach(rich_adapter());
  const std::vector<float> before = logits(model);
  const auto refused = [&](ErrorCode code, const std::string& said, const TensorMap& tensors) {
    const Adapter wrong = adapter(kRank2, tensors);
    expect_error(code, {"weights.safetensors", said}, [&] { base.merge_lora(wrong); });
    expect_error(code, {"weights.safetensors", said}, [&] { model.attach(wrong); });
  };
  refused(TensorNotFound, "layers.1.mlp.up_proj", lora_for("model.layers.1.mlp.up_proj", 64, 32));
  refused(TensorNotFound, "score.weight", {{"score.weight", random({2, 32})}});
  refused(ShapeMismatch, "is [32, 64]", lora_for(kUp, 32, 64));
  refused(ShapeMismatch, "is [33]", {{"model.norm.weight", random({33})}});
  refused(DuplicateName, "twice",
          both(lora_for(kUp, 64, 32), lora_for("layers.0.mlp.up_proj", 64, 32)));
  refused(ShapeMismatch, "resizes the vocabulary to 44",
          {{"lm_head.modules_to_save.weight", random({44, 32})}});
  EXPECT_EQ(logits(model), before);
}

TEST_F(Adapters, AHeadIsUntiedOnlyWhereThatIsKnownToBeRight) {
  const auto merge = [&](const std::string& config, const std::string& embedding) {
    write_file(folder / "model/config.json", config);
    save(folder / "model/model.safetensors", {{embedding + ".weight", random({6, 4})}},
         {.sync = false});
    const Adapter lora = adapter(kRank2, {{embedding + ".lora_embedding_A", random({2, 6})},
                                          {embedding + ".lora_embedding_B", random({4, 2})}});
    return open(folder / "model").merge_lora(lora);
  };
  const std::string in_bert = "embeddings.word_embeddings";
  EXPECT_TRUE(merge(R"({"architectures": ["OPTForCausalLM"]})", "model.decoder.embed_tokens")
                  .contains("lm_head.weight"));
  EXPECT_EQ(merge(R"({"architectures": ["BertModel"]})", in_bert).size(), 1);
  expect_error(Unsupported, {"cannot untie"},
               [&] { merge(R"({"architectures": ["BertForMaskedLM"]})", "bert." + in_bert); });
  expect_error(Unsupported, {"cannot untie"},
               [&] { merge(R"({"is_encoder_decoder": true})", "model.decoder.embed_tokens"); });
}

TEST_F(Adapters, AttachedEqualsMergedAndDetachUndoesIt) {
  const Checkpoint base = llama();
  const std::vector<Adapter> all{rich_adapter(), adapter(kRank2, lora_for("lm_head", 40, 32)),
                                 adapter(kRank2, {{"model.embed_tokens.weight", random({44, 32})}}),
                                 adapter(R"("lora_parameters": {"rank": 2, "scale": 2})",
                                         {{"model.embed_tokens.lora_a", random({40, 2})},
                                          {"model.embed_tokens.lora_b", random({2, 32})}})};
  Decoder model = models::load_decoder(base);
  const std::vector<float> plain = logits(model);
  const MemoryStats before = memory();
  for (const Adapter& each : all) {
    model.attach(each);
    model.visit([](const std::string&, Tensor&) {});  // Which makes a tied head follow.
    const Decoder merged = models::load_decoder(base.merge_lora(each));
    EXPECT_THAT(logits(model), near(logits(merged)));
    EXPECT_THAT(logits(model), testing::Not(near(plain)));
  }
  model.detach();
  EXPECT_EQ(logits(model), plain);
  EXPECT_EQ(model.lm_head.weight.data(), model.embed_tokens.weight.data());
  EXPECT_EQ(memory().active, before.active);

  const std::uint64_t own = model.bytes();
  for (const Adapter& each : all) {
    Decoder other = models::load_decoder(base);
    other.attach(each);
    EXPECT_GT(other.bytes(), own);
    other.close();
    EXPECT_EQ(memory().active, before.active);
  }
}

TEST_F(Adapters, AttachingLeavesQuantisedWeightsAsTheyAreStored) {
  const Checkpoint base = llama().quantize("mlx-4", {.group_size = 32});
  const Adapter dora = rich_adapter();
  Decoder stored = models::load_decoder(base);
  Decoder decoded = models::load_decoder(base, {.dtype = DType::F32});
  stored.attach(dora, {.dtype = DType::F32});
  decoded.attach(dora);
  const models::Linear& up = stored.layers[0].mlp.up_proj;
  EXPECT_EQ(up.weight.dtype(), DType::U32);
  EXPECT_EQ(up.lora->a.shape(), (Shape{2, 32}));
  EXPECT_EQ(up.lora->b.shape(), (Shape{64, 2}));
  EXPECT_EQ(up.lora->scale, 1.5);
  EXPECT_EQ(values_in<float>(*up.lora->row_scales),
            values_in<float>(*decoded.layers[0].mlp.up_proj.lora->row_scales));
  EXPECT_FALSE(stored.embed_tokens.scaling);
  stored.detach();
  EXPECT_TRUE(stored.embed_tokens.scaling && stored.lm_head.scaling);
}

}  // namespace lora_test
}  // namespace loadstone::test
