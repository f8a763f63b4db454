// Weights with scales, and quantising, through views. The peers' tests check the codecs' values.

#include <cmath>

#include "loadstone/loadstone.h"
#include "support/model.h"

namespace loadstone::test {
namespace quantization_test {

using enum DType;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pointwise;
constexpr ErrorCode kUnsupported = ErrorCode::Unsupported;

Checkpoint open_stored(const std::vector<Stored>& tensors) {
  return open(to_bytes(file_of(tensors)));
}

using Names = std::vector<std::pair<std::string, DType>>;

std::vector<Stored> noise_named(const Names& names) {
  std::vector<Stored> tensors;
  for (const auto& [name, dtype] : names) tensors.push_back(stored(noise(name, dtype, {2, 4})));
  return tensors;
}

TEST(WeightsWithScales, OfOtherSchemesLoadRawAndAreNeverCast) {
  const std::vector<std::pair<std::string, Names>> schemes{
      {"scaled FP4", {{"l.weight", F4}, {"l.weight_scale", F8_E8M0}}},
      {"scaled", {{"l.weight", U8}, {"l.weight_scale", F8_E4M3}, {"l.weight_scale_2", F32}}},
      {"scaled", {{"l.weight", I8}, {"l.weight_scale", F16}, {"l.weight_zero_point", I8}}},
      {"compressed-tensors", {{"l.compressed", F16}, {"l.bitmask", U8}}},
      {"Marlin", {{"l.B", I32}, {"l.s", F16}}},
      {"GPTQ", {{"l.qweight", I32}, {"l.qzeros", I32}, {"l.scales", F16}, {"l.g_idx", I32}}},
      {"AWQ", {{"l.qweight", I32}, {"l.qzeros", I32}, {"l.scales", F16}}},
      {"bitsandbytes", {{"l.weight", U8}, {"l.weight.absmax", F32}, {"l.weight.quant_map", F32}}},
      {"HQQ", {{"l.W_q", U8}, {"l.scale", F16}, {"l.zero", F16}}},
      {"quanto", {{"l.weight._data", I8}, {"l.weight._scale", F16}}},
      {"torchao", {{"l._weight_qdata", U8}, {"l._weight_scale", F16}}},
  };
  for (const auto& scheme : schemes) {
    const std::string& said = scheme.first;
    SCOPED_TRACE(said + ", with " + scheme.second[1].first);
    std::vector<Stored> tensors = noise_named(scheme.second);
    tensors.push_back({"l.bias", F32, {1}, raw<float>({1})});
    const Checkpoint model = open_stored(tensors);
    expect_tensors(model.load(), tensors);
    EXPECT_EQ(model.cast(F64, "l.bias").info("l.bias").dtype, F64);
    expect_error(kUnsupported, {said}, [&] { model.load({.dtype = F64}); });
    expect_error(kUnsupported, {said}, [&] { model.dequantize(); });
    expect_error(kUnsupported, {said}, [&] { model.quantize("Q8_0"); });
    expect_error(kUnsupported, {said}, [&] { model.stream({.dtype = F64}); });
    for (const Stored& part : std::span(tensors).first(tensors.size() - 1)) {
      EXPECT_EQ(bytes_in(model.load(part.name, {.dtype = part.dtype})), part.bytes);
      expect_error(kUnsupported, {said, part.name}, [&] { model.load(part.name, {.dtype = F64}); });
      expect_error(kUnsupported, {said},
                   [&] { model.load_into({{part.name, Tensor::empty(F64, part.shape)}}); });
      const Checkpoint disguised =
          model.filter(part.name).rename({{".+", "x"}}).slice("x", {{1}}).concat("y", {"x", "x"});
      expect_error(kUnsupported, {said}, [&] {
        open({disguised, open_stored(noise_named({{"other", F32}}))}).cast(F64);
      });
    }
  }
}

/// 1, 2, 4 and -1, as FP8 values in two rows.
Stored fp8(std::string name) { return {std::move(name), F8_E4M3, {2, 2}, "\x38\x40\x48\xB8"}; }

Stored floats(std::string name, const Shape& shape, const std::vector<float>& values) {
  return {std::move(name), F32, shape, raw(values)};
}

Checkpoint fp8_model() {
  return open_stored(
      {fp8("l.weight"), floats("l.weight_scale", {2, 1}, {2, 10}), floats("l.bias", {1}, {1})});
}

TEST(ScaledFp8, IsDecodedUnderEachNameOfItsScale) {
  for (const char* scale : {"l.weight_scale", "l.weight_scale_inv", "l.scale_weight", "l.scale"}) {
    const Checkpoint model = open_stored({fp8("l.weight"), floats(scale, {}, {3})});
    EXPECT_EQ(model.scaling("l.weight"), (Scaling{"fp8", 8, {2, 2}, {2, 2}, scale}));
    EXPECT_EQ(model.scaling(scale), std::nullopt);
    const TensorMap decoded = model.load({.dtype = F32});
    EXPECT_EQ(decoded.size(), 1);
    EXPECT_THAT(values_in<float>(decoded.at("l.weight")), ElementsAre(3, 6, 12, -3)) << scale;
  }
}

TEST(ScaledFp8, FindsItsScalesAcrossFiles) {
  const Checkpoint both =
      open({open_stored({fp8("l.weight")}), open_stored({floats("l.weight_scale", {1}, {2})})});
  EXPECT_THAT(values_in<float>(both.load("l.weight", {.dtype = F32})), ElementsAre(2, 4, 8, -2));
}

TEST(ScaledFp8, TakesItsScalesAlongWhenItIsPickedOrRenamed) {
  const Checkpoint alone = fp8_model().filter("l.weight").rename({{".+", "x"}});
  EXPECT_THAT(values_in<float>(alone.dequantize().load("x")), ElementsAre(2, 4, 40, -10));
  const Tensor out = Tensor::empty(F64, {2, 2});
  alone.load_into({{"x", out}});
  EXPECT_THAT(values_in<double>(out), ElementsAre(2, 4, 40, -10));
  expect_error(kUnsupported, {"\"x\"", "scaled FP8"}, [&] { alone.scaling("x"); });
}

TEST(ScaledFp8, IsSlicedAfterDecodingAndNotBefore) {
  const Checkpoint decoded = fp8_model().dequantize();
  EXPECT_THAT(decoded.names(), ElementsAre("l.weight", "l.bias"));
  EXPECT_EQ(decoded.info("l.weight").quantization, "");
  EXPECT_THAT(
      values_in<float>(decoded.transpose("l.weight").slice("l.weight", {{1}}).load("l.weight")),
      ElementsAre(4, -10));
  expect_error(kUnsupported, {"l.weight", "scaled FP8", "before it is sliced"},
               [&] { fp8_model().transpose("l.weight").cast(F32); });
}

TEST(ScaledFp8, KeepsItsScalesAsTheyAreWhileItIsKept) {
  const Checkpoint kept = fp8_model().cast(F16, !Selector("l.weight"));
  EXPECT_EQ(kept.info("l.weight_scale").dtype, F32);
  EXPECT_EQ(kept.info("l.bias").dtype, F16);
  expect_error(kUnsupported, {"l.weight_scale", "not cast alone"},
               [&] { fp8_model().load("l.weight_scale", {.dtype = F16}); });
}

TEST(ScaledFp8, SaysThatTheScalesOfActivationsGo) {
  const Checkpoint model = open_stored(
      {fp8("l.weight"), floats("l.weight_scale", {}, {1}), floats("l.input_scale", {}, {5})});
  std::vector<std::string> said;
  const auto hear = [&](const Warning& warning) { said.push_back(warning.message); };
  EXPECT_EQ(model.load({.dtype = F32, .on_warning = hear}).size(), 1);
  EXPECT_THAT(said, ElementsAre(HasSubstr("l.input_scale")));
}

TEST(ScaledFp8, IsRefusedWhereItsScalesLeaveDoubt) {
  const auto decode = [](const Shape& weight, const Shape& scales) {
    open_stored(
        {stored(noise("l.weight", F8_E4M3, weight)), stored(noise("l.weight_scale", F32, scales))})
        .dequantize();
  };
  expect_error(kUnsupported, {"l.weight", "weight_block_size"}, [&] { decode({192, 8}, {2, 1}); });
  expect_error(kUnsupported, {"l.weight", "weight_block_size"}, [&] { decode({8, 8}, {3, 1}); });
  expect_error(ErrorCode::Malformed, {"l.weight", "[2, 2, 2]"}, [&] { decode({8, 8}, {2, 2, 2}); });
}

/// Values that differ everywhere, so that a misplaced one shows.
Tensor waves(const Shape& shape) {
  Tensor tensor = Tensor::empty(F32, shape);
  float angle = 0;
  for (float& value : tensor.span<float>()) {
    angle += 0.37F;
    value = std::sin(angle) * (2 + std::cos(angle / 99));
  }
  return tensor;
}

class Quantized : public ::testing::TestWithParam<const char*> {};

INSTANTIATE_TEST_SUITE_P(Types, Quantized,
                         ::testing::Values("Q8_0", "q5_1", "Q4_K", "mlx-3", "MLX-8"));

TEST_P(Quantized, PartsAreThoseOfTheWholeOnAnyNumberOfThreads) {
  const Tensor values = waves({300, 2048});
  const Checkpoint encoded = open(TensorMap{{"l.weight", values}}).quantize(GetParam());
  std::vector<std::byte> bytes;
  save(bytes, encoded, {.format = encoded.size() == 1 ? "gguf" : "safetensors", .threads = 4});
  const TensorMap stored_whole = encoded.load({.threads = 1});
  for (const auto& [name, tensor] : load(bytes)) {
    EXPECT_EQ(bytes_in(tensor), bytes_in(stored_whole.at(name))) << name;
  }

  const Checkpoint decoded = open(bytes).dequantize({.group_size = 64});
  const Tensor whole = decoded.load("l.weight", {.threads = 4});
  EXPECT_THAT(values_in<float>(whole), Pointwise(FloatNear(0.9F), values_in<float>(values)));
  const Slices part{{7, 290, 13}, {33, 2001, 5}};
  const Tensor expected = open(TensorMap{{"w", whole}}).slice("w", part).load("w");
  EXPECT_EQ(bytes_in(decoded.slice("l.weight", part).load("l.weight")), bytes_in(expected));
  EXPECT_EQ(bytes_in(encoded.dequantize().slice("l.weight", part).load("l.weight")),
            bytes_in(expected));
}

TEST_P(Quantized, NanAndInfAreErrorsThatNameTheTensor) {
  for (const float bad : {NAN, INFINITY, -INFINITY}) {
    const Tensor values = waves({4, 256});
    values.span<float>()[777] = bad;
    const Checkpoint view =
        open(TensorMap{{"good.weight", waves({4, 256})}, {"bad.weight", values}})
            .quantize(GetParam());
    expect_error(ErrorCode::ValueOutOfRange, {"\"bad.", "NaN or Inf"}, [&] { view.load(); });
  }
}

TEST_P(Quantized, NormsBiasesAndKeptWeightsStay) {
  const Checkpoint view = open(TensorMap{{"a.weight", waves({2, 256})},
                                         {"a.bias", waves({256})},
                                         {"norm.weight", waves({256})},
                                         {"kept.weight", waves({2, 256})}})
                              .quantize(GetParam(), {.keep = "kept.*"});
  EXPECT_NE(view.info("a.weight").dtype, F32);
  for (const char* name : {"a.bias", "norm.weight", "kept.weight"})
    EXPECT_EQ(view.info(name).dtype, F32);
  EXPECT_THAT(view.warnings(), IsEmpty());
}

TEST_P(Quantized, AWeightOfThatTypeIsNotQuantisedAgain) {
  const Checkpoint once = open(TensorMap{{"a.weight", waves({2, 256})}}).quantize(GetParam());
  const Checkpoint twice = once.quantize(GetParam());
  EXPECT_EQ(twice.names(), once.names());
  EXPECT_THAT(twice.warnings(), IsEmpty());
  EXPECT_THAT(once.quantize("Q4_0").warnings(),
              ElementsAre(Field(&Warning::message, HasSubstr("twice"))));
}

TEST(Quantize, RowsThatDoNotDivideGetSmallerBlocksOrNone) {
  const Checkpoint model =
      open(TensorMap{{"a.weight", waves({2, 96})}, {"b.weight", waves({2, 40})}});
  EXPECT_EQ(model.quantize("Q4_K").info("a.weight").dtype, Q5_0);
  EXPECT_EQ(model.quantize("Q6_K").info("a.weight").dtype, Q8_0);
  EXPECT_EQ(model.quantize("Q8_0").info("b.weight").dtype, F16);
  EXPECT_THAT(model.quantize("mlx-4", {.group_size = 32}).names(),
              ElementsAre("a.weight", "a.scales", "a.biases", "b.weight"));
  EXPECT_THAT(model.quantize("mlx-4").warnings(),
              ElementsAre(Field(&Warning::message, HasSubstr("nothing is quantised"))));
}

TEST(Quantize, RefusesWhatItDoesNotKnow) {
  const Checkpoint model = open(TensorMap{{"a.weight", waves({2, 256})}});
  expect_error(ErrorCode::InvalidArgument, {"\"Q9_K\"", "Q4_K_M", "mlx-8"},
               [&] { model.quantize("Q9_K"); });
  expect_error(ErrorCode::InvalidArgument, {"48"},
               [&] { model.quantize("mlx-4", {.group_size = 48}); });
  expect_error(ErrorCode::InvalidArgument, {"group size"},
               [&] { model.quantize("Q8_0", {.group_size = 32}); });
  expect_error(ErrorCode::InvalidArgument, {"quantize"}, [&] { model.cast(Q8_0); });
}

TEST(WeightsWithScales, AreNotSeenInOrdinaryModels) {
  const Checkpoint model = open_stored(noise_named({{"logit_scale", F32},
                                                    {"logit_bias", F32},
                                                    {"h.0.layer_scale", F32},
                                                    {"h.0.layer", F32},
                                                    {"h.0.weight", BF16},
                                                    {"h.0.scale", BF16},
                                                    {"h.0.scales", F16},
                                                    {"h.0.position_ids", I64},
                                                    {"h.1.weight", F8_E4M3},
                                                    {"h.1.scale_shift_table", F32},
                                                    {"h.1.norm.scale", F32}}));
  for (const TensorInfo& info : model.infos()) EXPECT_EQ(info.quantization, "") << info.name;
  EXPECT_EQ(model.load({.dtype = F64}).at("h.0.weight").dtype(), F64);
}

}  // namespace quantization_test
}  // namespace loadstone::test
