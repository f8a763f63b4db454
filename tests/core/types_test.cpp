// Dtypes, sizes, the words that name options, selectors and metadata values.

#include <cmath>
#include <limits>

#include "core/strings.h"
#include "loadstone/loadstone.h"
#include "support/dtypes.h"
#include "support/files.h"

namespace loadstone::test {
namespace types_test {

using enum DType;
constexpr ErrorCode kInvalid = ErrorCode::InvalidArgument;

static_assert(dtype_of<const float> == F32 && dtype_of<bool> == Bool && dtype_of<long long> == I64);
static_assert(dtype_of<std::uint16_t> == U16 && dtype_of<std::complex<double>> == C128);
static_assert(!Element<long double> && !Element<std::byte>);

TEST(DTypes, HaveTheirNumbersNamesAndWidths) {
  using Kind = DTypeKind;
  struct Row {
    std::string_view name;
    std::string_view long_name;
    Kind kind;
    unsigned bits;
  };
  // In the order of their numbers, which programs may have stored.
  const std::vector<Row> rows{
      {"BOOL", "bool", Kind::Bool, 8},
      {"U8", "uint8", Kind::Unsigned, 8},
      {"I8", "int8", Kind::Signed, 8},
      {"U16", "uint16", Kind::Unsigned, 16},
      {"I16", "int16", Kind::Signed, 16},
      {"U32", "uint32", Kind::Unsigned, 32},
      {"I32", "int32", Kind::Signed, 32},
      {"U64", "uint64", Kind::Unsigned, 64},
      {"I64", "int64", Kind::Signed, 64},
      {"F16", "float16", Kind::Float, 16},
      {"BF16", "bfloat16", Kind::Float, 16},
      {"F32", "float32", Kind::Float, 32},
      {"F64", "float64", Kind::Float, 64},
      {"C64", "complex64", Kind::Complex, 64},
      {"C128", "complex128", Kind::Complex, 128},
      {"F8_E4M3", "float8_e4m3fn", Kind::Float, 8},
      {"F8_E5M2", "float8_e5m2", Kind::Float, 8},
      {"F8_E4M3FNUZ", "float8_e4m3fnuz", Kind::Float, 8},
      {"F8_E5M2FNUZ", "float8_e5m2fnuz", Kind::Float, 8},
      {"F8_E8M0", "float8_e8m0fnu", Kind::Float, 8},
      {"F6_E2M3", "float6_e2m3fn", Kind::Float, 6},
      {"F6_E3M2", "float6_e3m2fn", Kind::Float, 6},
      {"F4", "float4_e2m1fn", Kind::Float, 4},
  };
  ASSERT_EQ(test::plain_dtypes().size(), rows.size());
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const Row& row = rows[i];
    const auto dtype = static_cast<DType>(i + 1);
    SCOPED_TRACE(row.name);
    EXPECT_EQ(dtypes()[i].dtype, dtype);
    EXPECT_EQ(to_string(dtype), row.name);
    EXPECT_EQ(dtype_info(dtype).kind, row.kind);
    EXPECT_EQ(byte_count(dtype, {2, 4}), row.bits);
    EXPECT_EQ(parse_dtype(row.name), dtype);
    EXPECT_EQ(parse_dtype(row.long_name), dtype);
  }
  EXPECT_EQ(dtype_info(static_cast<DType>(999)).kind, Kind::Unknown);
}

TEST(DTypes, ParseInAnyCaseAndByAlias) {
  const std::map<std::string, DType> words{{"bf16", BF16},   {"BFloat16", BF16}, {"FP16", F16},
                                           {"half", F16},    {"float", F32},     {"double", F64},
                                           {"fp8", F8_E4M3}, {"fp4", F4}};
  for (const auto& [word, dtype] : words) EXPECT_EQ(parse_dtype(word), dtype) << word;
  for (const std::string word : {"", "unknown", "f32 ", "int"}) {
    expect_error(kInvalid, {'"' + word + '"', "BF16, F32"}, [&] { parse_dtype(word); });
  }
}

TEST(Sizes, CountValuesAndWholeBytes) {
  EXPECT_EQ(element_count({}), 1);
  EXPECT_EQ(element_count({3, 0, 5}), 0);
  EXPECT_EQ(byte_count(F64, {1 << 20, 1 << 20}), 1ULL << 43U);
  EXPECT_EQ(byte_count(F4, {2, 3}), 3);
  EXPECT_EQ(byte_count(F6_E2M3, {4, 3}), 9);
  expect_error(kInvalid, {"[3, 3]", "F4"}, [] { byte_count(F4, {3, 3}); });
  expect_error(kInvalid, {"whole bytes"}, [] { byte_count(F6_E3M2, {6}); });
  expect_error(kInvalid, {"unknown"}, [] { byte_count(Unknown, {1}); });
}

TEST(Sizes, NeverWrapAround) {
  constexpr std::int64_t kBig = 1LL << 32;
  expect_error(kInvalid, {"[0, -1]", "negative"}, [] { element_count({0, -1}); });
  expect_error(kInvalid, {"overflows"}, [] { element_count({kBig, kBig}); });
  expect_error(kInvalid, {"overflows"}, [] { element_count({0, kBig, kBig}); });
  expect_error(kInvalid, {"overflows"}, [] { byte_count(C128, {1LL << 60}); });
}

TEST(Words, Sizes) {
  const std::map<std::string, std::uint64_t> sizes{{"0", 0},
                                                   {"4096", 4096},
                                                   {"7B", 7},
                                                   {"2k", 2000},
                                                   {" 500 MB ", 500'000'000},
                                                   {"1.5GiB", 3ULL << 29U},
                                                   {"1kib", 1024},
                                                   {"4.1GB", 4'100'000'000},
                                                   {"2TiB", 1ULL << 41U}};
  for (const auto& [text, size] : sizes) EXPECT_EQ(parse_size(text), size) << text;
  for (const std::string text : {"", "GB", "-1", "1e3", "5XB", "1iB", "1,000", "99999999TB"}) {
    expect_error(kInvalid, {'"' + text + '"', "500MB"}, [&] { parse_size(text); });
  }
}

TEST(Words, DevicesAndIoModes) {
  EXPECT_EQ(parse_device("CPU"), Device{});
  EXPECT_EQ(parse_device("cuda"), (Device{DeviceKind::Cuda, 0}));
  EXPECT_EQ(parse_device("cuda:12"), (Device{DeviceKind::Cuda, 12}));
  EXPECT_EQ(to_string(Device{DeviceKind::Cuda, 3}), "cuda:3");
  EXPECT_EQ(to_string(Device{}), "cpu");
  for (const std::string name : {"", "gpu", "cuda:", "cuda:-1", "cuda:99999999999"}) {
    expect_error(kInvalid, {"cuda:N"}, [&] { parse_device(name); });
  }
  const std::map<std::string, IoMode> modes{{"auto", IoMode::Auto},
                                            {"read", IoMode::Read},
                                            {"direct", IoMode::Direct},
                                            {"map", IoMode::Map}};
  for (const auto& [name, mode] : modes) {
    EXPECT_EQ(parse_io_mode(name), mode);
    EXPECT_EQ(to_string(mode), name);
  }
  expect_error(kInvalid, {"\"mmap\"", "auto, read, direct, map"}, [] { parse_io_mode("mmap"); });
}

bool picks(const Selector& selector, const std::string& name) { return selector({.name = name}); }

TEST(Selectors, MatchWholeNamesByGlob) {
  EXPECT_TRUE(picks("*.weight", "layers.0.mlp.weight"));
  EXPECT_FALSE(picks("*.weight", "layers.0.weight_scale"));
  EXPECT_FALSE(picks("mlp", "mlp.weight"));
  EXPECT_TRUE(picks("h.[0-3].?", "h.2.w"));
  EXPECT_FALSE(picks("h.[0-3].?", "h.4.w"));
  EXPECT_TRUE(picks("*", ".hidden/name"));
  EXPECT_TRUE(picks({"a", "b*"}, "bias"));
  EXPECT_FALSE(picks(std::vector<std::string>{}, "a"));
}

TEST(Selectors, ReadBracketsAsAShellDoes) {
  for (const char* glob : {"[!b]", "[^b]", "[]a]", "[a-]", "[[:alpha:]]", "[![:digit:]]", "[\\a]"})
    EXPECT_TRUE(picks(glob, "a")) << glob;
  for (const char* glob :
       {"[!a]", "[!]a]", "[z-a]", "[[:digit:]]", "[a", "[]", "[!]", "(a|b)*", ".*"})
    EXPECT_FALSE(picks(glob, "a")) << glob;
  EXPECT_TRUE(picks("w[*", "w[0"));
  EXPECT_TRUE(picks("w[[]?]", "w[0]"));
  EXPECT_TRUE(picks("?[éè]*", "模é\xFF\n"));
}

TEST(Reals, AreReadWholeAndWithinRange) {
  EXPECT_EQ(parse_real<float>("1e-5"), 1e-5F);
  EXPECT_EQ(parse_real<float>("1E-45"), std::numeric_limits<float>::denorm_min());
  EXPECT_EQ(parse_real<double>("-.5"), -0.5);
  EXPECT_EQ(parse_real<double>("0.0e-999"), 0);
  EXPECT_EQ(parse_real<double>("-Infinity"), -std::numeric_limits<double>::infinity());
  EXPECT_TRUE(std::isnan(parse_real<float>("nan").value_or(0)));
  for (const char* text : {"", "+1", " 1", "1,5", "1e", "0x1p3", "1e39", "-1e39", "1e-46"})
    EXPECT_EQ(parse_real<float>(text), std::nullopt) << text;
}

TEST(Selectors, TakeAnyNameAsItIs) {
  using std::string_literals::operator""s;
  EXPECT_TRUE(picks("w[0]", "w[0]"));
  EXPECT_TRUE(picks("a\\*", "a\\b"));
  EXPECT_TRUE(picks("a\0b"s, "a\0b"s));
  EXPECT_FALSE(picks("a", "a\0b"s));
  EXPECT_FALSE(picks("a\0b"s, "a"));
  EXPECT_TRUE(picks("*b", "a\0b"s));
}

TEST(Selectors, TakePredicatesAndNegate) {
  const Selector matrices = [](const TensorInfo& info) { return info.shape.size() == 2; };
  EXPECT_TRUE(matrices({.shape = {2, 3}}));
  EXPECT_FALSE((!matrices)({.shape = {2, 3}}));
  EXPECT_TRUE(picks(!Selector("*.bias"), "a.weight"));
  EXPECT_THAT((!Selector("*.bias")).globs(), ::testing::IsEmpty());
}

TEST(MetadataValues, AreTextOrJson) {
  EXPECT_EQ(MetadataValue().text(), "");
  EXPECT_EQ(MetadataValue("say \"hi\"").text(), "say \"hi\"");
  EXPECT_EQ(MetadataValue(true).text(), "true");
  EXPECT_EQ(MetadataValue(std::int8_t{-65}).text(), "-65");
  EXPECT_EQ(MetadataValue(std::numeric_limits<std::uint64_t>::max()).text(),
            "18446744073709551615");
  EXPECT_EQ(MetadataValue(0.1).text(), "0.1");
  const MetadataValue::List inner{2.5F, false};
  EXPECT_EQ(MetadataValue(MetadataValue::List{1, "a\"\n", inner, MetadataValue::List{}}).text(),
            R"([1,"a\"\n",[2.5,false],[]])");
}

TEST(MetadataValues, KeepTheirTypes) {
  EXPECT_TRUE(std::holds_alternative<std::uint16_t>(MetadataValue(std::uint16_t{7}).value()));
  EXPECT_TRUE(std::holds_alternative<std::string>(MetadataValue("7").value()));
  EXPECT_TRUE(MetadataValue(7) == MetadataValue(7));
  EXPECT_FALSE(MetadataValue(7) == MetadataValue(7U));
  EXPECT_FALSE(MetadataValue(7) == MetadataValue("7"));
}

}  // namespace types_test
}  // namespace loadstone::test
