// One safetensors file: what loads, what is refused, and the bytes that are written.

#include <limits>

#include "formats/samples.h"

namespace loadstone::test {
namespace safetensors_test {

using enum ErrorCode;
using namespace std::string_literals;

/// With their bits, in the reverse of the order in which the reference writer puts them.
constexpr auto kDTypes = std::to_array<std::pair<std::string_view, int>>(
    {{"BOOL", 8},        {"F4", 4},      {"F6_E2M3", 6}, {"F6_E3M2", 6}, {"U8", 8},
     {"I8", 8},          {"F8_E5M2", 8}, {"F8_E4M3", 8}, {"F8_E8M0", 8}, {"F8_E4M3FNUZ", 8},
     {"F8_E5M2FNUZ", 8}, {"I16", 16},    {"U16", 16},    {"F16", 16},    {"BF16", 16},
     {"I32", 32},        {"U32", 32},    {"F32", 32},    {"C64", 64},    {"F64", 64},
     {"I64", 64},        {"U64", 64}});

std::string with_fields(const Names& fields, std::string_view data = {}) {
  std::string joined;
  for (const std::string& field : fields) joined += (joined.empty() ? "" : ",") + field;
  return safetensors_file("{" + joined + "}", data);
}

std::string padded(std::string header, std::string_view data = {}) {
  header.resize((header.size() + 7) / 8 * 8, ' ');
  return safetensors_file(header, data);
}

template <class Tensors>
std::string saved(const Tensors& tensors, const SaveOptions& options = {}) {
  std::vector<std::byte> bytes;
  save(bytes, tensors, options);
  return to_text(bytes);
}

class Safetensors : public InFolder {
 protected:
  Checkpoint open_file(std::string_view bytes, const OpenOptions& options = {}) const {
    fs::remove(folder / "w.safetensors");
    return open(put("w.safetensors", bytes), options);
  }

  /// The message must also name the file.
  void expect_refused(const std::string& bytes, ErrorCode code, Names parts,
                      const OpenOptions& options = {},
                      std::source_location caller = std::source_location::current()) const {
    parts.push_back((folder / "w.safetensors").string() + ": ");
    expect_error(code, parts, [&] { open_file(bytes, options); }, caller);
  }

  const Model sample{{"a", "12"}, {"b", "345"}};
};

TEST_F(Safetensors, ReadsAndWritesAll22DTypesInTheReferenceOrder) {
  std::string header;
  std::string data;
  Model expected;
  for (std::size_t i = kDTypes.size(); i-- > 0;) {
    const auto [dtype, bits] = kDTypes[i];
    std::string& bytes = expected[std::string(dtype)];
    bytes.assign(bits, static_cast<char>(i == 0 ? 1 : i + 1));
    header += header.empty() ? '{' : ',';
    header += entry(dtype, dtype, "[2,4]", data.size(), data.size() + bits);
    data += bytes;
  }
  const std::string file = padded(header + "}", data);
  const Checkpoint checkpoint = open_file(file);
  ASSERT_EQ(checkpoint.size(), 22U);
  for (const TensorInfo& info : checkpoint.infos()) {
    EXPECT_EQ(to_string(info.dtype), info.name);
    EXPECT_EQ(info.shape, (Shape{2, 4}));
    EXPECT_EQ(file.substr(info.location->offset, info.bytes), expected[info.name]);
  }
  EXPECT_EQ(loaded(checkpoint), expected);
  EXPECT_EQ(saved(checkpoint.load()), file);
}

TEST_F(Safetensors, UnpaddedHeadersAndOddOffsetsGiveAlignedValues) {
  const std::string header =
      "{" + entry("byte", "U8", "[1]", 0, 1) + "," + entry("float", "F32", "[1]", 1, 5) + "}";
  for (std::size_t padding = 0; padding < 8; ++padding) {
    const std::string file =
        safetensors_file(header + std::string(padding, ' '), "\x07" + raw<float>({1.5F}));
    for (const Checkpoint& checkpoint : {open_file(file), open(to_bytes(file))}) {
      for (const IoMode io : {IoMode::Auto, IoMode::Read, IoMode::Direct, IoMode::Map}) {
        const TensorMap tensors = checkpoint.load({.io = io});
        EXPECT_EQ(reinterpret_cast<std::uintptr_t>(tensors.at("float").data()) % sizeof(float), 0U);
        EXPECT_EQ(tensors.at("float").span<float>()[0], 1.5F);
        EXPECT_EQ(tensors.at("byte").span<std::uint8_t>()[0], 7);
      }
      EXPECT_TRUE(checkpoint.warnings().empty());
    }
  }
}

TEST_F(Safetensors, WhitespaceAroundTheHeaderIsAccepted) {
  const std::string json = "{" + entry("a", "U8", "[1]", 0, 1) + "}";
  for (const std::string& blanks : {" \t\r\n"s, std::string(3000, ' ')}) {
    const std::string header = fmt::format("{0}{1}{0}", blanks, json);
    EXPECT_EQ(loaded(open_file(safetensors_file(header, "x"))), (Model{{"a", "x"}}));
  }
}

TEST_F(Safetensors, AHeaderLengthThatLooksLikeAnotherFormatIsNoObstacle) {
  // "{", a pickle's first bytes, "PK" and gzip's signature.
  for (const std::size_t length : {0x7B, 0x0280, 0x4B50, 0x088B1F}) {
    std::string header = "{" + entry("a", "U8", "[1]", 0, 1) + "}";
    header.resize(length, ' ');
    EXPECT_EQ(loaded(open_file(safetensors_file(header, "x"))), (Model{{"a", "x"}}));
  }
}

TEST_F(Safetensors, KeysComeInAnyOrderAndUnknownFieldsAreIgnored) {
  const Checkpoint checkpoint = open_file(
      with_fields({entry("a", "U8", "[1]", 2, 3), R"("__metadata__":{"k":"v"})",
                   R"("z":{"data_offsets":[0,2],"note":{"x":[1]},"shape":[2],"dtype":"U8"})"},
                  "zza"));
  EXPECT_EQ(checkpoint.names(), (Names{"z", "a"}));
  EXPECT_EQ(loaded(checkpoint), (Model{{"a", "a"}, {"z", "zz"}}));
  EXPECT_EQ(checkpoint.metadata().at("k").text(), "v");
  EXPECT_TRUE(checkpoint.warnings().empty());
}

TEST_F(Safetensors, AbsentEmptyOrNullMetadataIsNone) {
  for (const char* metadata : {"", "{}", "null"}) {
    const Checkpoint checkpoint = open_file(file_of(sample, metadata));
    EXPECT_TRUE(checkpoint.metadata().empty() && checkpoint.warnings().empty()) << metadata;
    EXPECT_EQ(loaded(checkpoint), sample);
  }
}

TEST_F(Safetensors, MetadataThatIsNoStringIsKeptAsJsonWithAWarning) {
  for (const std::string value : {"12", "-0.5", "true", "null", R"({"a":[1,"b"]})"}) {
    const Checkpoint checkpoint = open_file(file_of(sample, R"({"s":"t","odd":)" + value + "}"));
    EXPECT_TRUE(checkpoint.metadata() == (Metadata{{"odd", value}, {"s", "t"}})) << value;
    expect_warning(checkpoint, WarningCode::Nonstandard, {"w.safetensors", "JSON", "\"odd\""});
  }
}

TEST_F(Safetensors, ARepeatedMetadataKeyKeepsItsLastValueWithAWarning) {
  const Checkpoint checkpoint = open_file(file_of(sample, R"({"k":"1","k":"2"})"));
  EXPECT_EQ(checkpoint.metadata().at("k").text(), "2");
  expect_warning(checkpoint, WarningCode::Nonstandard, {"twice", "\"k\""});
}

TEST_F(Safetensors, BytesOfNoTensorLoadWithAWarning) {
  const Checkpoint trailing = open_file(file_of(sample) + std::string(1234, '\0'));
  EXPECT_EQ(loaded(trailing), sample);
  expect_warning(trailing, WarningCode::Nonstandard, {"w.safetensors", "1,234 extra bytes"});
  expect_warning(open_file(with_fields({}, "xyz")), WarningCode::Nonstandard, {"3 extra bytes"});

  const Checkpoint holes = open_file(
      with_fields({entry("a", "U8", "[2]", 1, 3), entry("b", "U8", "[3]", 6, 9)}, ".12...345"));
  EXPECT_EQ(loaded(holes), sample);
  expect_warning(holes, WarningCode::Nonstandard, {"4 bytes between"});
}

TEST_F(Safetensors, EmptyTensorsSitAtAnyBoundary) {
  const Checkpoint checkpoint =
      open_file(with_fields({entry("a", "U8", "[1]", 0, 1), entry("first", "F32", "[0]", 0, 0),
                             entry("b", "U8", "[1]", 1, 2), entry("middle", "I8", "[3,0]", 1, 1),
                             entry("last", "F4", "[0,5]", 2, 2)},
                            "ab"));
  EXPECT_EQ(checkpoint.names(), (Names{"first", "a", "middle", "b", "last"}));
  EXPECT_EQ(checkpoint.load().at("middle").shape(), (Shape{3, 0}));
  EXPECT_TRUE(checkpoint.warnings().empty());
}

TEST_F(Safetensors, PackedValuesNeedFillWholeBytesOnlyOverTheWholeTensor) {
  const std::string file = padded(
      "{" + entry("b", "F6_E2M3", "[4,1]", 0, 3) + "," + entry("a", "F4", "[2,3]", 3, 6) + "}",
      "uvwxyz");
  EXPECT_EQ(loaded(open_file(file)), (Model{{"a", "xyz"}, {"b", "uvw"}}));
  EXPECT_EQ(saved(open_file(file)), file);
  expect_refused(with_fields({entry("a", "F4", "[3]", 0, 2)}, "xy"), Malformed, {"\"a\"", "F4"});
  expect_refused(with_fields({entry("a", "F6_E3M2", "[2]", 0, 2)}, "xy"), Malformed, {"\"a\""});
}

TEST_F(Safetensors, AnUnknownDTypeListsAndFailsOnlyWhenAskedFor) {
  for (const std::string dtype : {"F3_NEW", "f32", "C128"}) {
    const Checkpoint checkpoint = open_file(
        with_fields({entry("new", dtype, "[8]", 0, 3), entry("old", "U8", "[1]", 3, 4)}, "...x"));
    EXPECT_EQ(checkpoint.info("new").dtype_name(), dtype);
    EXPECT_EQ(checkpoint.info("new").bytes, 3U);
    EXPECT_EQ(loaded(checkpoint.filter("old")), (Model{{"old", "x"}}));
    const Names parts{"w.safetensors", "\"new\"", dtype};
    expect_error(Unsupported, parts, [&] { checkpoint.load("new"); });
    expect_error(Unsupported, parts, [&] { checkpoint.load(); });
    expect_error(Unsupported, parts, [&] { saved(checkpoint); });
  }
}

TEST_F(Safetensors, OddShapesNamesAndValuesRoundTrip) {
  using Limit = std::numeric_limits<float>;
  TensorMap tensors{
      {"scalar", tensor_of(DType::F64, {}, raw<double>({2.5}))},
      {"empty", tensor_of(DType::F32, {0}, "")},
      {"special",
       tensor_of(DType::F32, {3}, raw<float>({Limit::quiet_NaN(), Limit::infinity(), -0.F}))}};
  Metadata metadata;
  for (const std::string& name : {""s, "重み.é😀"s, R"(say "a\b")"s, "\n\t\x7F"s, "a\0b"s, "*[?"s,
                                  std::string(70'000, 'n')}) {
    tensors[name] = tensor_of(DType::U8, {1}, std::string(1, static_cast<char>(tensors.size())));
    metadata[name] = name;
  }
  const Checkpoint checkpoint = open_file(saved(tensors, {.metadata = metadata}));
  EXPECT_TRUE(loaded(checkpoint) == model_of(tensors));
  EXPECT_TRUE(checkpoint.metadata() == metadata);
  EXPECT_EQ(checkpoint.info("scalar").shape, Shape{});
  EXPECT_EQ(checkpoint.info("empty").shape, Shape{0});
  EXPECT_EQ(open_file(file_of({{R"(\u00e9\ud83d\ude00)", "x"}})).names(), Names{"é😀"});
}

TEST_F(Safetensors, FilesWithNoTensorsHaveTheReferenceBytesAndLoad) {
  const TensorMap none;
  EXPECT_EQ(saved(none), safetensors_file("{}      "));
  EXPECT_EQ(saved(none, {.metadata = Metadata{}}), padded(R"({"__metadata__":{}})"));
  const std::string file = saved(none, {.metadata = Metadata{{"k", "v"}}});
  EXPECT_EQ(file, padded(R"({"__metadata__":{"k":"v"}})"));
  EXPECT_EQ(saved(open_file(file)), file);
  EXPECT_TRUE(load(open_file(saved(none))).empty());
}

TEST_F(Safetensors, TheSameTensorsInAnyOrderGiveTheSameBytes) {
  const Checkpoint checkpoint = open_file(file_of(sample, R"({"z":"1","a":"2"})"));
  const std::string expected =
      padded(R"({"__metadata__":{"a":"2","z":"1"},)" + entry("a", "U8", "[2]", 0, 2) + "," +
                 entry("b", "U8", "[3]", 2, 5) + "}",
             "12345");
  EXPECT_EQ(saved(checkpoint), expected);
  EXPECT_EQ(saved(checkpoint.select({"b", "a"}), {.threads = 3}), expected);
}

TEST_F(Safetensors, AGitLfsPointerIsNamedWithTheRealSize) {
  for (const char* end : {"\n", "\r\n"}) {
    expect_refused(fmt::format("version https://git-lfs.github.com/spec/v1{0}oid sha256:{1}{0}size "
                               "4976698672{0}",
                               end, std::string(64, 'a')),
                   UnknownFormat, {"git-lfs pointer", "4,976,698,672", "git lfs pull"});
  }
}

TEST_F(Safetensors, AWebPageOrErrorTextIsNamedWithItsFirstLine) {
  expect_refused("<!DOCTYPE html>\n<title>", UnknownFormat, {"HTML", "\"<!DOCTYPE html>\""});
  expect_refused("\xEF\xBB\xBF\r\n<HTML>\r\n" + std::string(5000, 'x'), UnknownFormat,
                 {"HTML", "\"<HTML>\""});
  expect_refused("Entry not found", UnknownFormat, {"text", "\"Entry not found\""});
  expect_refused("404", UnknownFormat, {"text", "\"404\""});
  expect_refused("<?xml?><Error>Denied</Error>", UnknownFormat, {"text", "Denied"});
  expect_refused(R"({"error":"Invalid password."})", UnknownFormat, {"text", "Invalid password."});
  expect_refused("{error: rate limit}\n", Malformed, {"text", "\"{error: rate limit}\""});
}

TEST_F(Safetensors, OtherContentIsDescribed) {
  expect_refused(std::string(4096, '\0'), UnknownFormat, {"all zero"});
  expect_refused("\x1F\x8B\x08\x01\x02\x03\x04\x05\x06", UnknownFormat, {"gzip"});
  expect_refused("\x01\x02\x03\x04\x05\x06\x07\xFF\x09", UnknownFormat,
                 {"01 02 03 04 05 06 07 ff"});
}

TEST_F(Safetensors, AFileCutAtAnyLengthIsRefusedAtOpenWithBothSizes) {
  const std::string file = file_of(sample, R"({"k":"v"})");
  const std::size_t data_begin = file.size() - 5;
  expect_refused("", Truncated, {"empty", "0 bytes"});
  for (std::size_t size = 1; size < file.size(); ++size) {
    const std::size_t needed = size < 8 ? 8 : size < data_begin ? data_begin : file.size();
    expect_refused(file.substr(0, size), Truncated,
                   {"truncated", fmt::format("{} bytes, the file has {};", needed, size)});
  }
}

TEST_F(Safetensors, AnyAlteredHeaderByteGivesAnErrorOrACheckpointThatLoads) {
  const std::string file =
      with_fields({R"("__metadata__":{"k":"v"})", entry("a", "F16", "[2,1]", 0, 4),
                   entry("b", "F4", "[4]", 4, 6)},
                  "123456");
  std::size_t loads = 0;
  for (std::size_t at = 0; at < file.size() - 6; ++at) {
    for (const char byte : "\x01\x80\xFF \"\\,-.0129:E[]{}"s + '\0') {
      std::string altered = file;
      altered[at] = byte;
      std::optional<Checkpoint> checkpoint;
      try {
        checkpoint = open(to_bytes(altered));
      } catch (const Error&) {
        continue;
      }
      const auto is_known = [](const TensorInfo& info) { return info.dtype != DType::Unknown; };
      for (const auto& [name, bytes] : loaded(checkpoint->filter(is_known))) {
        const TensorInfo& info = checkpoint->info(name);
        ASSERT_EQ(bytes, altered.substr(info.location->offset, info.bytes)) << altered;
      }
      ++loads;
    }
  }
  EXPECT_GT(loads, 100U);
}

TEST_F(Safetensors, AHeaderThatIsNoJsonObjectIsRefused) {
  for (const std::string& header : {""s, "   "s, "{"s, "{}x"s, "{}{}"s, "{}\0\0"s, R"({"a":1,})"s,
                                    "{\"\xFF\":{}}"s, R"({"\ud800":{}})"s, "{\"\n\":{}}"s}) {
    expect_refused(safetensors_file(header), Malformed, {"the header is not valid JSON"});
  }
  expect_refused(safetensors_file("[]"), UnknownFormat, {"first bytes"});
}

TEST_F(Safetensors, ANamedFormatOverridesTheContent) {
  const OpenOptions named{.format = "SafeTensors"};
  EXPECT_EQ(loaded(open_file(file_of(sample), named)), sample);
  expect_refused(safetensors_file("[]"), Malformed, {"not a JSON object"}, named);
  expect_refused(std::string(16, '\xFF'), LimitExceeded, {"18,446,744,073,709,551,615"}, named);
  expect_refused("<html>Not found</html>", UnknownFormat, {"HTML"}, named);
  expect_error(InvalidArgument, {"\"tar\"", "safetensors"},
               [&] { open_file(file_of(sample), {.format = "tar"}); });
}

TEST_F(Safetensors, AMissingOrMistypedFieldIsRefusedWithItsTensor) {
  const std::map<std::string, Names> wrong{
      {"dtype", {"4", "null", R"(["U8"])"}},
      {"shape", {"1", "null", R"(["1"])", "[1.0]", "[[1]]", "[9223372036854775808]"}},
      {"data_offsets",
       {"0", "[0]", "[0,1,1]", "[1,0]", "[-1,0]", "[0,1.0]", "[0,18446744073709551615]"}}};
  const Model right{{"dtype", R"("U8")"}, {"shape", "[1]"}, {"data_offsets", "[0,1]"}};
  for (const auto& [key, values] : wrong) {
    std::string others;
    for (const auto& [other, value] : right) {
      if (other != key) others += fmt::format(R"(,"{}":{})", other, value);
    }
    const auto file = [&](const std::string& first) {
      return with_fields({fmt::format(R"("t":{{{}{}}})", first, others)}, "x");
    };
    const std::string field = fmt::format(R"("{}":{})", key, right.at(key));
    EXPECT_EQ(open_file(file(field)).size(), 1U);
    expect_refused(file(R"("x":0)"), Malformed, {"\"t\"", "no " + key});
    expect_refused(file(fmt::format("{0},{0}", field)), Malformed, {"\"t\"", key + " twice"});
    for (const std::string& value : values) {
      expect_refused(file(fmt::format(R"("{}":{})", key, value)), Malformed,
                     {"\"t\"", key + " is"});
    }
  }
  expect_refused(with_fields({R"("t":[])"}), Malformed, {"\"t\"", "not an object"});
  expect_refused(file_of({}, "[1]"), Malformed, {"__metadata__", "not an object"});
  expect_refused(file_of({}, R"({},"__metadata__":{})"), Malformed, {"__metadata__ twice"});
}

TEST_F(Safetensors, OneNameTwiceIsRefusedWithBothPlaces) {
  for (const std::size_t second : {0, 1}) {
    const std::string file = with_fields(
        {entry("a", "U8", "[1]", 0, 1), entry("\\u0061", "U8", "[1]", second, second + 1)}, "xy");
    expect_refused(file, DuplicateName,
                   {"\"a\" occurs twice", fmt::format("at byte {} and", file.size() - 2),
                    fmt::format("at byte {}", file.size() - 2 + second)});
  }
  expect_error(DuplicateName, {"\"b\" occurs twice", "\"a\""},
               [&] { open_file(file_of(sample)).rename({{"a", "b"}}); });
}

TEST_F(Safetensors, OverlappingRangesAreRefusedWithTheNumbers) {
  for (const auto& [begin, end] : {std::pair(0, 4), {3, 6}, {1, 2}, {2, 2}}) {
    const std::string file =
        with_fields({entry("a", "U8", "[4]", 0, 4),
                     entry("b", "U8", fmt::format("[{}]", end - begin), begin, end)},
                    "123456");
    const std::size_t data = file.size() - 6;
    expect_refused(file, Malformed,
                   {"\"a\"", "\"b\"", fmt::format("{} to {} overlap", data + begin, data + end)});
  }
}

TEST_F(Safetensors, SizesThatOverflowOrDisagreeWithTheShapeAreRefused) {
  const auto file = [](const char* dtype, const char* shape, std::uint64_t end) {
    return with_fields({entry("t", dtype, shape, 0, end)}, std::string(32, 'x'));
  };
  expect_refused(file("F32", "[2,3]", 20), Malformed, {"\"t\"", "[2, 3] takes 24 bytes", "20"});
  expect_refused(file("F32", "[]", 8), Malformed, {"\"t\"", "takes 4 bytes", "8"});
  expect_refused(file("U8", "[-2,-2]", 4), Malformed, {"\"t\"", "-2"});
  expect_refused(file("U8", "[4294967296,4294967296]", 0), Malformed, {"\"t\"", "4294967296"});
  expect_refused(file("F64", "[2305843009213693952]", 0), Malformed,
                 {"\"t\"", "2305843009213693952"});
  expect_refused(file("U8", "[1125899906842624]", 1ULL << 50U), Truncated, {"1,125,899,906"});
}

TEST_F(Safetensors, TheHeaderLimitIsTheFormatsAndCanBeRaised) {
  // The limit is checked first, so a claim that passes it is then found to be cut short.
  const auto claiming = [](std::uint64_t length) { return raw<std::uint64_t>({length}) + "{}"; };
  expect_refused(claiming(100'000'000), Truncated, {"100,000,008"});
  expect_refused(claiming(100'000'001), LimitExceeded,
                 {"100,000,001", "100,000,000", "limits.header_bytes"});
  expect_refused(claiming(100'000'001), Truncated, {}, {.limits = {.header_bytes = ~0ULL}});
  EXPECT_EQ(open_file(padded("{}"), {.limits = {.header_bytes = 8}}).size(), 0U);
  expect_refused(padded("{}"), LimitExceeded, {"is 8", "of 7"}, {.limits = {.header_bytes = 7}});
}

TEST_F(Safetensors, TheRankLimitIs64AndCanBeRaised) {
  const auto of_rank = [](int rank) {
    std::string shape = "[1";
    for (int axis = 1; axis < rank; ++axis) shape += ",1";
    return with_fields({entry("t", "U8", shape + "]", 0, 1)}, "x");
  };
  EXPECT_EQ(open_file(of_rank(64)).load("t").rank(), 64U);
  expect_refused(of_rank(65), LimitExceeded, {"\"t\" is 65", "64", "limits.rank"});
  EXPECT_EQ(open_file(of_rank(200), {.limits = {.rank = 200}}).load("t").rank(), 200U);
}

TEST_F(Safetensors, TheNestingLimitIs128AndCanBeRaised) {
  // The header and its metadata are two of the levels.
  const auto nested = [](std::size_t levels) {
    return file_of({}, fmt::format(R"({{"k":{}0{}}})", std::string(levels - 2, '['),
                                   std::string(levels - 2, ']')));
  };
  EXPECT_EQ(open_file(nested(128)).metadata().size(), 1U);
  expect_refused(nested(129), LimitExceeded, {"128", "limits.nesting"});
  expect_refused(nested(100'000), LimitExceeded, {"limits.nesting"});
  EXPECT_EQ(open_file(nested(500), {.limits = {.nesting = ~0ULL}}).metadata().size(), 1U);
}

TEST_F(Safetensors, TheTensorLimitHolds) {
  EXPECT_EQ(open_file(file_of(sample, "{}"), {.limits = {.tensors = 2}}).size(), 2U);
  expect_refused(file_of(sample), LimitExceeded, {"is 2", "of 1", "limits.tensors"},
                 {.limits = {.tensors = 1}});
}

}  // namespace safetensors_test
}  // namespace loadstone::test
