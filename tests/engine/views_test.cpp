// What views refuse, and what casts say and leave alone. Their values are in view_chains_test.cpp.

#include <cmath>

#include "loadstone/loadstone.h"
#include "support/model.h"

namespace loadstone::test {
namespace views_test {

using enum DType;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
constexpr ErrorCode kInvalid = ErrorCode::InvalidArgument;
constexpr ErrorCode kUnsupported = ErrorCode::Unsupported;
constexpr ErrorCode kNotFound = ErrorCode::TensorNotFound;

Checkpoint open_stored(const std::vector<Stored>& tensors) {
  return open(to_bytes(file_of(tensors)));
}

Checkpoint small_model() {
  return open_stored({{"h.0.w", F32, {2, 2}, raw<float>({1, 2, 3, 4})},
                      {"h.1.w", F32, {1, 2}, raw<float>({-2.9F, 300})},
                      {"ids", I64, {2}, raw<std::int64_t>({7, 300})},
                      {"mask", Bool, {2}, {0, 1}}});
}

TEST(Views, RenameByFunctionOrRules) {
  const Checkpoint model = small_model();
  EXPECT_THAT(model.rename({{R"(h\.(\d+))", R"(layers.\1)"}, {"s", "S"}}).names(),
              ElementsAre("layerS.0.w", "layerS.1.w", "idS", "maSk"));
  const Checkpoint one = model.rename([](const std::string& name) {
    return name == "ids" ? std::optional<std::string>("tokens") : std::nullopt;
  });
  EXPECT_THAT(one.names(), ElementsAre("tokens"));
  EXPECT_THAT(values_in<int>(one.load("tokens")), ElementsAre(7, 300));
  expect_error(ErrorCode::DuplicateName, {"\"h.w\"", "\"h.0.w\"", "\"h.1.w\""},
               [&] { model.rename({{R"(\d\.)", ""}}); });
  expect_error(kInvalid, {"\"(\""}, [&] { model.rename({{"(", ""}}); });
  expect_error(kInvalid, {"\"h\""}, [&] { model.rename({{"h", R"(\1)"}}); });
}

TEST(Views, HaveALocationOnlyWhileTheyAreTheStoredBytes) {
  const Checkpoint model = small_model();
  EXPECT_TRUE(model.cast(F32).rename({{"h", "x"}}).info("x.0.w").location);
  EXPECT_FALSE(model.cast(F16).info("h.0.w").location);
  EXPECT_FALSE(model.transpose("h.0.w").info("h.0.w").location);
  EXPECT_EQ(model.cast(F16).slice("h.*", {Slice::at(0)}).info("h.0.w").bytes, 4);
}

TEST(Views, RefuseMistakesAtOnceByName) {
  const Checkpoint model = small_model();
  expect_error(kNotFound, {"\"*.v\""}, [&] { model.slice({"*.w", "*.v"}, {}); });
  expect_error(kNotFound, {"\"*.v\""}, [&] { model.transpose("*.v"); });
  expect_error(kNotFound, {"\"v\""}, [&] { model.select({"ids", "v"}); });
  expect_error(kNotFound, {"\"v\""}, [&] { model.concat("x", {"ids", "v"}); });
  expect_error(kNotFound, {"\"v\""}, [&] { model.load("v"); });
  expect_error(ErrorCode::DuplicateName, {"\"ids\""}, [&] { model.select({"ids", "ids"}); });
  expect_error(kInvalid, {"\"ids\"", "rank 1"}, [&] { model.transpose("*"); });
  expect_error(kInvalid, {"\"h.1.w\"", "index 1"}, [&] { model.slice("h.*", {Slice::at(1)}); });
  expect_error(kInvalid, {"\"x\"", "no parts"}, [&] { model.concat("x", {}); });
  expect_error(kInvalid, {"I64", "BOOL"}, [&] { model.concat("x", {"ids", "mask"}); });
  expect_error(ErrorCode::ShapeMismatch, {"[2, 2]", "[1, 2]", "axis 1"},
               [&] { model.concat("x", {"h.0.w", "h.1.w"}, -1); });
  expect_error(ErrorCode::DuplicateName, {"\"ids\""}, [&] { model.concat("ids", {"h.0.w"}); });
  EXPECT_THAT(model.filter("*.v").load(), IsEmpty());
}

TEST(Views, SplitPackedValuesOnlyAfterACast) {
  const Checkpoint packed = open_stored({{"w", F4, {2, 3}, "\x10\x32\x54"}});
  expect_error(kUnsupported, {"\"w\"", "cast"}, [&] { packed.transpose("w"); });
  expect_error(kUnsupported, {"\"w\"", "cast"}, [&] { packed.slice("w", {{1}}); });
  EXPECT_THAT(values_in<float>(packed.cast(F16).transpose("w").load("w")),
              ElementsAre(0, 1.5, 0.5, 2, 1, 3));
}

TEST(Views, ByteswapEachPartOfAComplexValue) {
  const std::string_view stored = "abcdefghABCDEFGH";
  const TensorMap tensors{{"z", Tensor::wrap(Buffer(stored.data(), stored.size()), C128, {1})}};
  EXPECT_EQ(bytes_in(open(tensors).byteswap("z").load("z")), "hgfedcbaHGFEDCBA");
}

TEST(Destinations, AreAllCheckedBeforeAnyIsWritten) {
  const Checkpoint model = small_model();
  std::vector<float> good(4);
  std::vector<float> other(2);
  const auto load_with = [&](const std::string& name, const Tensor& tensor) {
    model.load_into({{"h.0.w", Tensor::wrap(good, {2, 2})}, {name, tensor}});
  };
  const Tensor pair = Tensor::wrap(other, {2});
  expect_error(kNotFound, {"\"v\""}, [&] { load_with("v", pair); });
  expect_error(ErrorCode::ShapeMismatch, {"\"h.1.w\"", "[1, 2]", "[2]"},
               [&] { load_with("h.1.w", pair); });
  expect_error(kInvalid, {"\"ids\"", "overlap"},
               [&] { load_with("ids", Tensor::wrap(pair.buffer(), F32, {2}, {0})); });
  EXPECT_THAT(good, ElementsAre(0, 0, 0, 0));
  load_with("ids", pair);
  EXPECT_THAT(good, ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(other, ElementsAre(7, 300));
}

TEST(Casts, ChangeIntegersOnlyByName) {
  const Checkpoint model = small_model();
  const TensorMap half = model.load({.dtype = F16});
  EXPECT_EQ(bytes_in(half.at("h.0.w")), raw<std::uint16_t>({0x3C00, 0x4000, 0x4200, 0x4400}));
  EXPECT_EQ(half.at("ids").dtype(), I64);
  EXPECT_EQ(half.at("mask").dtype(), Bool);
  EXPECT_EQ(model.cast(F16, "h.1.*").info("h.0.w").dtype, F32);
  EXPECT_EQ(bytes_in(model.load("ids", {.dtype = F32})), raw<float>({7, 300}));
  EXPECT_EQ(bytes_in(model.load("mask", {.dtype = I16})), raw<std::int16_t>({0, 1}));
  EXPECT_EQ(bytes_in(model.cast_tensor("h.1.w", I16).load("h.1.w")), raw<std::int16_t>({-2, 300}));
  expect_error(kInvalid, {"I32", "by name"}, [&] { model.load({.dtype = I32}); });
  expect_error(kInvalid, {"F4"}, [&] { model.cast(F4); });
  expect_error(ErrorCode::ValueOutOfRange, {"\"ids\"", "300", "U8"},
               [&] { model.cast_tensor("ids", U8).load(); });
}

TEST(Casts, JudgeOnlyTheValuesThatAreDelivered) {
  const Checkpoint ints = small_model().cast_tensor("ids", U8).slice("ids", {{0, 1}});
  EXPECT_EQ(bytes_in(ints.load("ids")), "\x07");
  // 2, -2, 4, -4: each byte holds a value that U8 and F8_E8M0 cannot.
  const Checkpoint packed = open_stored({{"w", F4, {4}, "\xC4\xE6"}});
  EXPECT_EQ(bytes_in(packed.cast_tensor("w", U8).slice("w", {{0, 4, 2}}).load("w")), "\x02\x04");
  EXPECT_EQ(bytes_in(packed.cast(F8_E8M0).slice("w", {{0, 4, 2}}).load("w")), "\x80\x81");
  EXPECT_THAT(packed.warnings(), IsEmpty());
}

TEST(Casts, WarnOnceForEachTensorThatOverflows) {
  const std::vector<float> large(3'000'000, 1e6F);
  const std::vector<float> not_finite{INFINITY, NAN, 1e-30F};
  const Checkpoint model = open(TensorMap{{"a", Tensor::wrap(not_finite, {3})},
                                          {"b", Tensor::wrap(large, {3'000'000})},
                                          {"c", Tensor::wrap(std::span(large).first(1), {})},
                                          {"d", Tensor::wrap(not_finite, {3})}});
  const auto about = [](const std::string& name) {
    return AllOf(Field(&Warning::code, WarningCode::Overflow),
                 Field(&Warning::message, AllOf(HasSubstr(name), HasSubstr("F16"))));
  };
  const auto both = ElementsAre(about("\"b\""), about("\"c\""));
  std::vector<Warning> heard;
  const LoadOptions options{.dtype = F16, .threads = 2, .on_warning = [&](const Warning& warning) {
                              heard.push_back(warning);
                            }};
  EXPECT_EQ(model.load(options).at("b").values<float>().back(), INFINITY);
  EXPECT_THAT(std::exchange(heard, {}), both);
  EXPECT_GT(std::ranges::distance(model.chunks(options)), 4);
  EXPECT_THAT(std::exchange(heard, {}), both);
  EXPECT_EQ(std::ranges::distance(model.stream(options)), 4);
  EXPECT_THAT(heard, both);
  EXPECT_THAT(model.warnings(), both);
}

}  // namespace views_test
}  // namespace loadstone::test
