#include <fmt/format.h>

#include <thread>

#include "io/system/system.h"
#include "loadstone/loadstone.h"
#include "request.h"
#include "support/model.h"
#include "support/watch.h"

namespace loadstone::test {
namespace decoder_test {

using enum ErrorCode;
using models::Decoder;
using models::load_decoder;
using testing::HasSubstr;

constexpr std::string_view kEmbedding = "model.embed_tokens.weight";
constexpr std::int64_t kVocabulary = 8192;

/// A tied Gemma 3 with one sliding layer and one full one.
class Decoders : public testing::Test {
 protected:
  Decoders() {
    write_file(folder / "config.json", R"({"model_type": "gemma3_text", "vocab_size": 8192,
      "hidden_size": 8, "intermediate_size": 12, "num_hidden_layers": 2, "head_dim": 4,
      "num_attention_heads": 4, "num_key_value_heads": 2, "sliding_window": 2,
      "sliding_window_pattern": 2})");
    const std::map<std::string, Shape> layer{
        {"input_layernorm", {8}},           {"post_attention_layernorm", {8}},
        {"pre_feedforward_layernorm", {8}}, {"post_feedforward_layernorm", {8}},
        {"self_attn.q_proj", {16, 8}},      {"self_attn.k_proj", {8, 8}},
        {"self_attn.v_proj", {8, 8}},       {"self_attn.o_proj", {8, 16}},
        {"self_attn.q_norm", {4}},          {"self_attn.k_norm", {4}},
        {"mlp.gate_proj", {12, 8}},         {"mlp.up_proj", {12, 8}},
        {"mlp.down_proj", {8, 12}}};
    for (const int i : {0, 1}) {
      for (const auto& [name, shape] : layer) {
        stored[fmt::format("model.layers.{}.{}.weight", i, name)] = random(shape);
      }
    }
    stored["model.norm.weight"] = random({8});
    stored.emplace(kEmbedding, random({kVocabulary, 8}));
    store(stored);
  }

  Tensor random(const Shape& shape) {
    const Tensor tensor = Tensor::empty(DType::F32, shape);
    for (float& value : tensor.span<float>()) value = std::normal_distribution<float>()(generator);
    return tensor;
  }
  void store(const TensorMap& tensors) const { save(folder.path(), tensors, {.sync = false}); }
  Decoder load(IoMode io = IoMode::Read) {
    return load_decoder(folder.path(), {.io = io, .on_warning = [this](const Warning& warning) {
                                          warnings += warning.message;
                                        }});
  }
  std::uint64_t stored_bytes() const {
    std::uint64_t total = 0;
    for (const auto& [name, tensor] : stored) total += tensor.bytes();
    return total;
  }
  void expect_stored(const Decoder& model) const {
    const TensorMap held = model.tensors();
    ASSERT_EQ(held.size(), stored.size());
    for (const auto& [name, tensor] : stored) {
      EXPECT_TRUE(same_bytes(bytes_in(held.at(name)), bytes_in(tensor))) << name;
    }
    EXPECT_EQ(model.lm_head.weight.data(), model.embed_tokens.weight.data());
  }

  const TempFolder folder;
  std::mt19937 generator;
  TensorMap stored;
  std::string warnings;
};

TEST_F(Decoders, TheMemoryIsKnownBeforehandAndTiedWeightsCountOnce) {
  const MemoryStats before = memory();
  EXPECT_EQ(models::plan_decoder(folder.path()), stored_bytes());
  EXPECT_EQ(models::plan_decoder(folder.path(), {.dtype = DType::BF16}), stored_bytes() / 2);
  EXPECT_EQ(memory(), before);
  const Decoder model = load();
  expect_stored(model);
  EXPECT_EQ(model.bytes(), stored_bytes());
  EXPECT_EQ(memory().active - before.active, stored_bytes());
  EXPECT_EQ(warnings, "");
}

TEST(Linears, HoldAQuantisedWeightAsStoredUnlessTheScopeHasADtype) {
  const Tensor values = Tensor::empty(DType::F32, {4, 64});
  std::ranges::fill(values.span<float>(), 0.5F);
  const Checkpoint plain = open(TensorMap{{"l.weight", values}});
  const auto make = [](const Scope& root) { return models::Linear(root / "l", 64, 4); };
  const MemoryStats before = memory();
  for (const char* type : {"Q8_0", "mlx-4"}) {
    const Checkpoint stored = plain.quantize(type);
    const Scope root(stored);
    models::Linear held = root.bind(make);
    root.check_all_used();
    EXPECT_EQ(std::pair(held.rows, held.columns), std::pair(std::int64_t{4}, std::int64_t{64}));
    std::vector<std::string> visited;
    held.visit("l", [&](const std::string& name, Tensor& tensor) {
      EXPECT_EQ(bytes_in(tensor), bytes_in(stored.load(name))) << name;
      visited.push_back(name);
      tensor = {};
    });
    EXPECT_EQ(visited, stored.names());
    EXPECT_EQ(memory().active, before.active);

    const Scope in_f16(stored, {.dtype = DType::F16});
    const models::Linear decoded = in_f16.bind(make);
    in_f16.check_all_used();
    EXPECT_FALSE(decoded.scaling);
    EXPECT_EQ(bytes_in(decoded.weight), bytes_in(values.cast(DType::F16)));
    expect_error(ShapeMismatch, {"l.weight", "[4, 64]"}, [&] { models::Linear(root / "l", 8, 4); });
  }
}

TEST_F(Decoders, ATiedHeadSharesWhicheverNameWasKept) {
  TensorMap both = stored;
  both["lm_head.weight"] = stored.find(kEmbedding)->second;
  store(both);
  expect_stored(load());
  both.erase(both.find(kEmbedding));
  store(both);
  expect_stored(load());
  EXPECT_EQ(warnings, "");
}

TEST_F(Decoders, AStoredHeadThatDiffersIsNotTied) {
  const Tensor head = stored.find(kEmbedding)->second.cast(DType::F32);
  head.span<float>().back() += 1;
  stored["lm_head.weight"] = head;
  store(stored);
  const Decoder model = load();
  EXPECT_TRUE(same_bytes(bytes_in(model.lm_head.weight), bytes_in(head)));
  EXPECT_EQ(model.bytes(), stored_bytes());
  EXPECT_FALSE(model.config.tie_word_embeddings);
  EXPECT_THAT(warnings, HasSubstr("they differ"));
}

TEST_F(Decoders, TheTextModelIsFoundUnderEachPrefix) {
  for (const std::string prefix : {"language_model.model.", "model.language_model.",
                                   "model.language_model.model.", "language_model.", ""}) {
    TensorMap tensors{{"vision_tower.vision_model.x", random({2})},
                      {"model.multi_modal_projector.y", random({2})},
                      {prefix + "layers.0.self_attn.rotary_emb.inv_freq", random({2})}};
    for (const auto& [name, tensor] : stored) tensors[prefix + name.substr(6)] = tensor;
    store(tensors);
    expect_stored(load());
    EXPECT_THAT(std::exchange(warnings, ""), HasSubstr("not the 2 tensors of the vision tower"));
  }
}

TEST_F(Decoders, AllFaultsComeInOneErrorAndNothingStaysAllocated) {
  stored.erase("model.layers.1.mlp.up_proj.weight");
  stored["model.norm.weight"] = random({9});
  stored["model.layers.0.self_attn.q_proj.bias"] = random({16});
  stored["steps"] = Tensor::empty(DType::I64, {0});
  store(stored);
  const MemoryStats before = memory();
  expect_error(TensorNotFound,
               {text_of(folder.path()), "1 missing, 1 misshapen, 2 unused",
                "layers.1.mlp.up_proj.weight", "[9]", "[8]", "q_proj.bias", "\"steps\""},
               [&] { load(); });
  // With no plan, the constructor fails half-way.
  const Checkpoint checkpoint = open(folder.path());
  expect_error(TensorNotFound, {"up_proj"},
               [&] { Decoder(Scope(checkpoint), models::read_config(checkpoint)); });
  EXPECT_EQ(memory().active, before.active);
}

TEST_F(Decoders, CloseIsSafeInEveryStateAndSparesWhatIsHeld) {
  const MemoryStats before = memory();
  Decoder model = load();
  const Tensor kept = model.layers[1].mlp.up_proj.weight;
  Decoder moved = std::move(model);
  model.close();  // NOLINT(bugprone-use-after-move): that is the test.
  EXPECT_EQ(model.bytes(), 0U);
  expect_stored(moved);
  moved.close();
  moved.close();
  EXPECT_TRUE(moved.tensors().empty());
  EXPECT_EQ(memory().active, before.active + kept.bytes());
  EXPECT_EQ(bytes_in(kept), bytes_in(stored.at("model.layers.1.mlp.up_proj.weight")));

  Decoder partial;
  partial.layers.emplace_back().mlp.up_proj.weight = random({3});
  partial.close();
  EXPECT_EQ(memory().active, before.active + kept.bytes());
}

TEST_F(Decoders, GemmasNormsOfferOnePlusTheWeight) {
  const Decoder model = load();
  const float weight = values_in<float>(stored.at("model.norm.weight"))[3];
  EXPECT_EQ(values_in<float>(model.norm.scale())[3], 1 + weight);
  EXPECT_EQ(values_in<float>(model.norm.weight)[3], weight);
}

TEST_F(Decoders, ALinearTakesTheBiasThatIsThere) {
  const Scope scope(open(TensorMap{
      {"a.weight", random({3, 2})}, {"a.bias", random({3})}, {"b.weight", random({3, 2})}}));
  const models::Linear with_bias(scope / "a", 2, kAnyLength);
  EXPECT_TRUE(with_bias.bias && with_bias.rows == 3 && with_bias.columns == 2);
  EXPECT_FALSE(models::Linear(scope / "b", 2, 3).bias);
  expect_error(TensorNotFound, {"b.bias"}, [&] { models::Linear(scope / "b", 2, 3, true); });
}

/// What the system says that the process holds.
struct Holdings {
  std::int64_t resident = 0;
  std::ptrdiff_t descriptors = open_descriptors();
  std::ptrdiff_t mappings = std::ranges::count(read_file("/proc/self/maps"), '\n');
  MemoryStats counted = memory();

  Holdings() {
    std::istringstream(read_file("/proc/self/statm")) >> resident >> resident;
    resident *= static_cast<std::int64_t>(io::system::page_size());
  }

  void expect_unchanged() const {
    const Holdings now;
    EXPECT_EQ(now.counted.active, counted.active);
    EXPECT_EQ(now.counted.mapped, counted.mapped);
    EXPECT_EQ(now.descriptors, descriptors);
    testing::Test::RecordProperty("resident_growth", static_cast<int>(now.resident - resident));
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)  // They hold freed memory.
    if (is_emulated()) return;  // The memory would be the emulator's.
    EXPECT_LE(now.mappings, mappings);
    EXPECT_LT(now.resident, resident + kMebibyte);
#endif
  }
};

std::vector<float> answer(const Decoder& model) {
  // The full layer's caches are large enough to be mappings of their own.
  decode::Request request(model, 8192);
  request.forward(std::vector<std::int64_t>{1, 2});
  const Tensor logits = request.forward(std::vector<std::int64_t>{3});
  return values_in<float>(logits.slice({{}, {0, 4}}));
}

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr int kFewer = 20;  // Only the resident size needs many rounds, and it is not checked.
#else
constexpr int kFewer = 1;
#endif

TEST_F(Decoders, AThousandRequestsLeaveNothing) {
  const Decoder model = load();
  const std::vector<float> expected = answer(model);
  const Holdings before;
  for (int request = 0; request < 1000 / kFewer; ++request) ASSERT_EQ(answer(model), expected);
  before.expect_unchanged();

  std::vector<std::jthread> threads(4);
  for (auto& thread : threads) thread = std::jthread([&] { EXPECT_EQ(answer(model), expected); });
}

TEST_F(Decoders, AHundredRoundsOfLoadAndCloseLeaveNothing) {
  const std::ptrdiff_t descriptors = open_descriptors();
  const std::vector<float> expected = answer(load());
  const Holdings before;
  for (int round = 0; round < 100 / kFewer; ++round) {
    Decoder model = load(round % 4 == 3 ? IoMode::Map : IoMode::Read);
    ASSERT_EQ(open_descriptors(), descriptors);
    ASSERT_EQ(answer(model), expected);
    model.close();
    ASSERT_EQ(memory().active, before.counted.active);
  }
  before.expect_unchanged();
  EXPECT_THAT(read_file("/proc/self/maps"), testing::Not(HasSubstr(folder.path().string())));
}

}  // namespace decoder_test
}  // namespace loadstone::test
