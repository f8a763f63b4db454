// What llama.cpp and transformers make of the results is checked in tests/peers/test_llama_cpp*.py.

#include <fmt/format.h>

#include <numeric>

#include "loadstone/loadstone.h"
#include "models/rope.h"
#include "support/model.h"

namespace loadstone::test {
namespace gguf_test {

using enum ErrorCode;
using models::from_gguf;
using models::to_gguf;

constexpr const char* kQuery = "model.layers.0.self_attn.q_proj.weight";
constexpr const char* kGgufQuery = "blk.0.attn_q.weight";

/// A Llama of one layer with four heads of 8, as llama.cpp's converter writes it.
class GgufModels : public testing::Test {
 protected:
  GgufModels() {
    for (const char* name :
         {"attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"}) {
      stored[fmt::format("blk.0.{}.weight", name)] = counting({32, 32});
    }
    for (const char* name : {"blk.0.attn_norm", "blk.0.ffn_norm", "output_norm"}) {
      stored[fmt::format("{}.weight", name)] = counting({32});
    }
    stored["token_embd.weight"] = counting({3, 32});
  }

  static Tensor counting(const Shape& shape) {
    const Tensor tensor = Tensor::empty(DType::F32, shape);
    std::iota(tensor.span<float>().begin(), tensor.span<float>().end(), 0.0F);
    return tensor;
  }
  static std::string bytes_of_tensor(const Tensor& tensor) {
    const Tensor dense = tensor.contiguous();
    return {reinterpret_cast<const char*>(dense.data()), dense.bytes()};
  }
  Checkpoint file() const {
    save(folder / "model.gguf", stored, {.metadata = metadata, .sync = false});
    return open(folder / "model.gguf");
  }
  void expect_refused(ErrorCode code, const std::string& part) const {
    expect_error(code, {"model.gguf", part}, [&] { from_gguf(file()); });
  }

  TempFolder folder;
  TensorMap stored;
  Metadata metadata{{"general.architecture", "llama"},
                    {"general.file_type", 0U},
                    {"llama.block_count", 1U},
                    {"llama.context_length", 64U},
                    {"llama.embedding_length", 32U},
                    {"llama.feed_forward_length", 32U},
                    {"llama.attention.head_count", 4U},
                    {"llama.attention.layer_norm_rms_epsilon", 1e-5F},
                    {"tokenizer.ggml.tokens", MetadataValue::List{"a", "b", "c"}}};
};

TEST_F(GgufModels, TheConfigHasLlamaCppsDefaults) {
  EXPECT_EQ(models::detect_architecture(file()), "llama");
  const models::Config expected = models::parse_config(R"({"model_type": "llama", "vocab_size": 3,
    "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4,
    "max_position_embeddings": 64, "rms_norm_eps": 1e-5, "tie_word_embeddings": true})");
  EXPECT_EQ(models::read_config(file()), expected);
  EXPECT_EQ(models::read_config(from_gguf(file())), expected);
}

TEST_F(GgufModels, ACastLeavesInF32WhatLlamaCppNeedsSo) {
  const Checkpoint half = to_gguf(from_gguf(file())).cast(DType::F16);
  EXPECT_EQ(half.info(kGgufQuery).dtype, DType::F16);
  EXPECT_EQ(half.info("blk.0.attn_norm.weight").dtype, DType::F32);
  EXPECT_EQ(half.load("blk.0.attn_norm.weight", {.dtype = DType::F16}).dtype(), DType::F16);
}

TEST_F(GgufModels, TheTableOfRolesHoldsWhatADecoderDoes) {
  const models::Decoder decoder = models::load_decoder(file());
  models::ModelWeights weights = models::load_model(file());
  EXPECT_EQ(weights.config(), decoder.config);
  EXPECT_EQ(bytes_of_tensor(weights.at("q_proj", 0).weight),
            bytes_of_tensor(decoder.layers[0].attention.q_proj.weight));
  EXPECT_EQ(weights.at("lm_head").weight.data(), weights.at("embed_tokens").weight.data());
  EXPECT_EQ(weights.bytes(), decoder.bytes());
  EXPECT_EQ(models::plan_model(file()), weights.bytes());
  EXPECT_EQ(weights.find("q_proj", 1), nullptr);
  expect_error(TensorNotFound, {"q_proj", "layer 1"}, [&] { weights.at("q_proj", 1); });
  weights.close();
  EXPECT_EQ(weights.bytes(), 0);
}

TEST_F(GgufModels, RowsOfBlocksAreReorderedAndStayBlocks) {
  constexpr std::size_t kRowBytes = 34;
  const Tensor blocks = Tensor::empty(DType::Q8_0, {32, 32});
  for (std::size_t i = 0; i < blocks.bytes(); ++i) {
    blocks.data()[i] = static_cast<std::byte>(i / kRowBytes);
  }
  stored[kGgufQuery] = blocks;
  const models::Decoder model = models::load_decoder(file());
  const Tensor& query = model.layers[0].attention.q_proj.weight;
  ASSERT_EQ(query.dtype(), DType::Q8_0);
  std::string expected;
  for (const int head : {0, 8, 16, 24}) {
    for (const int row : {0, 2, 4, 6, 1, 3, 5, 7}) {
      expected.append(kRowBytes, static_cast<char>(head + row));
    }
  }
  EXPECT_EQ(bytes_of_tensor(query), expected);
  EXPECT_EQ(models::plan_decoder(file()), model.bytes());
  EXPECT_EQ(bytes_of_tensor(to_gguf(from_gguf(file())).load(kGgufQuery)), bytes_of_tensor(blocks));
}

TEST_F(GgufModels, AnySliceOfReorderedRowsIsThatOfTheWhole) {
  const Checkpoint separated = from_gguf(file());
  for (const auto& [view, name] :
       {std::pair{separated, kQuery}, {to_gguf(separated), kGgufQuery}}) {
    const Tensor all = view.load(name);
    for (const std::int64_t start : {0, 1, 6, 13}) {
      for (const std::int64_t step : {1, 2, 3, 8, 11}) {
        const Slices slices{{start, 29, step}, {3, 20, step}};
        EXPECT_EQ(bytes_of_tensor(view.slice(name, slices).load(name)),
                  bytes_of_tensor(all.slice(slices)))
            << name << " from " << start << " by " << step;
      }
    }
  }
}

TEST_F(GgufModels, TheMetadataIsKeptForTheWayBackAlone) {
  const Checkpoint as_folder = from_gguf(file());
  EXPECT_TRUE(as_folder.metadata().empty());
  const Checkpoint back = to_gguf(as_folder.cast(DType::F16));
  metadata["general.file_type"] = 1U;
  EXPECT_EQ(back.metadata(), metadata);
  EXPECT_TRUE(back.warnings().empty());
  EXPECT_FALSE(back.side_file("config.json"));
  EXPECT_EQ(back.info("output_norm.weight").dtype, DType::F32);
  EXPECT_EQ(to_gguf(as_folder.quantize("Q8_0")).metadata().at("general.file_type"), 7U);
  // No copy of a vocabulary is made on the way.
  EXPECT_EQ(&back.metadata().at("tokenizer.ggml.tokens").value(),
            &to_gguf(as_folder).metadata().at("tokenizer.ggml.tokens").value());
}

TEST_F(GgufModels, ACopiedHeadGoesWithItsScalesAndBiases) {
  const models::Config config = models::read_config(file());
  TensorMap parts = from_gguf(file()).quantize("mlx-4", {.group_size = 32}).load();
  for (const std::string part : {"weight", "scales", "biases"}) {
    parts["lm_head." + part] = parts["model.embed_tokens." + part];
  }
  const auto is_tied = [&] {
    save(folder / "model", parts, {.sync = false});
    write_file(folder / "model/config.json", R"({"quantization": {"bits": 4, "group_size": 32}})");
    const models::Decoder model = models::load_decoder(folder / "model", {}, config);
    return model.lm_head.scales->data() == model.embed_tokens.scales->data();
  };
  EXPECT_TRUE(is_tied());
  parts["lm_head.biases"] = counting({3, 1});
  EXPECT_FALSE(is_tied());
}

TEST_F(GgufModels, KeysThatNoConfigCanSayAreRefused) {
  const auto expect_key_refused = [&](const std::string& key, MetadataValue value, ErrorCode code) {
    const Metadata before = metadata;
    metadata[key] = std::move(value);
    expect_refused(code, key);
    metadata = before;
  };
  expect_key_refused("general.architecture", "mamba", Unsupported);
  expect_key_refused("llama.block_count", "1", Malformed);
  expect_key_refused("llama.block_count", 2'000'000'000U, Malformed);
  expect_key_refused("llama.attention.head_count", 0U, Malformed);
  expect_key_refused("llama.attention.head_count_kv", MetadataValue::List{4U}, Malformed);
  expect_key_refused("llama.rope.dimension_count", 4U, Unsupported);
  expect_key_refused("llama.rope.scaling.type", "longrope", Unsupported);
  metadata["llama.expert_count"] = 8U;  // That makes it a Mixtral.
  expect_refused(Malformed, "llama.expert_used_count is missing");
  metadata.erase("llama.expert_count");
  metadata.erase("llama.context_length");
  expect_refused(Malformed, "llama.context_length is missing");
}

TEST_F(GgufModels, TensorsThatDoNotFitAreRefused) {
  stored["rope_freqs.weight"] = counting({4});
  expect_refused(Unsupported, "rope_freqs.weight");
  stored.erase("rope_freqs.weight");
  stored["blk.1.attn_q.weight"] = counting({32, 32});
  expect_refused(TensorUnused, "blk.1.attn_q.weight");
  stored.erase("blk.1.attn_q.weight");
  stored[kGgufQuery] = counting({30, 32});
  expect_refused(ShapeMismatch, "q_proj");
}

TEST_F(GgufModels, TheTokenizerIsReadOnlyWhenOneOfItsFilesIsAskedFor) {
  const Checkpoint unknown = from_gguf(file());
  EXPECT_TRUE(unknown.side_file("config.json"));
  EXPECT_TRUE(unknown.warnings().empty());
  EXPECT_FALSE(unknown.side_file("tokenizer.json"));
  EXPECT_EQ(unknown.warnings().size(), 1);

  metadata["tokenizer.ggml.model"] = "llama";
  const Checkpoint known = from_gguf(file());
  EXPECT_TRUE(known.cast(DType::F16).side_file("tokenizer.json"));
  EXPECT_FALSE(to_gguf(known).side_file("tokenizer.json"));
  EXPECT_TRUE(known.warnings().empty());
}

TEST_F(GgufModels, AFolderWithDamagedTokenizerFilesIsRefused) {
  const Checkpoint model = from_gguf(file());
  save(folder / "model", model.load(), {.sync = false});
  write_file(folder / "model/config.json", model.side_file("config.json")->content);
  const auto convert = [&] { to_gguf(open(folder / "model")); };
  expect_error(FileNotFound, {"tokenizer.json", "tokenizer.model"}, convert);
  write_file(folder / "model/tokenizer.model", "\x0a\x7f\x0a");
  expect_error(Truncated, {"tokenizer.model"}, convert);
  write_file(folder / "model/tokenizer.json", R"({"model": )");
  expect_error(Malformed, {"tokenizer.json", "not valid JSON"}, convert);
  write_file(folder / "model/tokenizer.json", R"({"model": {"type": "BPE", "vocab": {"a": -1}}})");
  expect_error(ShapeMismatch, {"tokenizer.json", "the id -1"}, convert);
}

TEST(RopeDivisors, GiveBackARopeWithTheSameFrequencies) {
  for (const std::int64_t head_dim : {4, 8, 16, 64, 128}) {
    for (const std::int64_t context : {64, 1000, 8192}) {
      for (const double high : {1.5, 4.0, 32.0}) {
        const models::Rope rope{5e5, "llama3", 8, context, 1, high};
        const auto found =
            models::rope_with_divisors(rope.theta, models::frequency_divisors(rope, head_dim));
        ASSERT_TRUE(found) << head_dim << ' ' << context << ' ' << high;
        const std::vector<float> expected = rope.frequencies(head_dim);
        const std::vector<float> frequencies = found->frequencies(head_dim);
        for (std::size_t i = 0; i < expected.size(); ++i) {
          EXPECT_NEAR(frequencies[i] / expected[i], 1, 2e-5);
        }
      }
    }
  }
  const models::Rope llama3{5e5, "llama3", 32, 8192};
  EXPECT_EQ(models::rope_with_divisors(5e5, models::frequency_divisors(llama3, 64)), llama3);
}

}  // namespace gguf_test
}  // namespace loadstone::test
