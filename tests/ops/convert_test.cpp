// tests/cli goes through the same rules in more detail, and tests/peers converts whole models.

#include <stop_token>

#include "loadstone/loadstone.h"
#include "support/model.h"

namespace loadstone::test {
namespace convert_test {

using enum ErrorCode;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

/// 1.5 and -2, as F32 and as F16.
const std::string kFloats = raw<float>({1.5F, -2});
const std::string kHalves = raw<std::uint16_t>({0x3E00, 0xC000});

class Converting : public testing::Test {
 protected:
  Converting() { std::filesystem::create_directory(out); }

  std::filesystem::path gguf_model() const {
    const Metadata metadata{{"general.architecture", "llama"}, {"llama.context_length", 64U}};
    save(folder / "model.gguf",
         open(to_bytes(file_of({{"token_embd.weight", DType::F32, {1, 2}, kFloats},
                                {"output_norm.weight", DType::F32, {2}, kFloats}}))),
         {.metadata = metadata});
    return folder / "model.gguf";
  }

  /// Its weight stands for 3 and 6.
  std::filesystem::path fp8_model() const {
    return write_file(folder / "fp8", file_of({{"l.weight_scale", DType::F32, {}, raw<float>({3})},
                                               {"norm.weight", DType::F16, {2}, kHalves},
                                               {"l.weight", DType::F8_E4M3, {1, 2}, "8@"}}));
  }

  std::vector<std::string> warnings_of(ConvertOptions options) const {
    std::vector<std::string> texts;
    options.dry_run = options.force = true;
    options.on_warning = [&](const Warning& warning) { texts.push_back(warning.message); };
    convert(source, out, options);
    return texts;
  }

  TempFolder folder;
  std::filesystem::path out = folder / "out";
  std::filesystem::path source = write_file(
      folder / "source",
      file_of({{"l.weight", DType::F32, {1, 2}, kFloats}, {"l.bias", DType::F32, {2}, kFloats}}));
};

TEST_F(Converting, TheResultDescribesWhatWasWritten) {
  const std::filesystem::path file = out / "a.safetensors";
  const ConvertResult result = convert(
      source, file,
      {.root = "l", .dtype = DType::F16, .keep = {"bias"}, .rename = {{"weight", "kernel"}}});
  expect_tensors(load(file),
                 {{"kernel", DType::F16, {1, 2}, kHalves}, {"bias", DType::F32, {2}, kFloats}});
  EXPECT_THAT(result.files, ElementsAre(file));
  ASSERT_EQ(result.tensors.size(), 2);
  EXPECT_EQ(result.tensors[0].name, "kernel");
  EXPECT_FALSE(result.tensors[1].location);
  EXPECT_EQ(result.note, "");
  expect_error(FileExists, {"a.safetensors"}, [&] { convert(source, file); });
}

TEST_F(Converting, ADryRunGivesTheNoteAndWritesNothing) {
  EXPECT_THAT(convert(source, out / "a.gguf", {.dry_run = true}).note,
              HasSubstr("not a model for llama.cpp"));
  EXPECT_THAT(list_tree(out), IsEmpty());
}

TEST_F(Converting, NormsStayF32ForLlamaCpp) {
  convert(gguf_model(), out / "a.gguf", {.dtype = DType::F16});
  expect_tensors(load(out / "a.gguf"), {{"token_embd.weight", DType::F16, {1, 2}, kHalves},
                                        {"output_norm.weight", DType::F32, {2}, kFloats}});
}

TEST_F(Converting, WeightsAreDecodedToTheModelsDType) {
  convert(fp8_model(), out, {.dequantize = true});
  expect_tensors(load(out), {{"l.weight", DType::F16, {1, 2}, raw<std::uint16_t>({0x4200, 0x4600})},
                             {"norm.weight", DType::F16, {2}, kHalves}});
}

TEST_F(Converting, AnAdapterIsNotMergedIntoItsOwnFolder) {
  const std::filesystem::path adapter = folder / "adapter";
  write_file(adapter / "adapter_config.json", R"({"peft_type": "LORA", "r": 1, "lora_alpha": 1})");
  write_file(adapter / "adapter_model.safetensors",
             file_of({{"base_model.model.l.lora_A.weight", DType::F32, {1, 2}, kFloats},
                      {"base_model.model.l.lora_B.weight", DType::F32, {1, 1}, raw<float>({1})}}));
  convert(source, out, {.lora = {adapter}});
  EXPECT_THAT(values_in<float>(load(out).at("l.weight")), ElementsAre(3, -4));
  expect_error(Unsupported, {"holds an adapter"},
               [&] { convert(source, adapter, {.lora = {adapter}, .force = true}); });
}

TEST_F(Converting, WeightsThatWouldShadowTheNewOnesCauseAWarning) {
  write_file(out / "model.safetensors", read_file(source));
  EXPECT_THAT(warnings_of({}), IsEmpty());
  EXPECT_THAT(warnings_of({.to = "pytorch"}), testing::Contains(HasSubstr("in place of the new")));
}

TEST_F(Converting, WhatATargetCannotHoldIsRefused) {
  expect_error(Unsupported, {"a.gguf cannot hold", "--dequantize"},
               [&] { convert(fp8_model(), out / "a.gguf"); });
}

TEST_F(Converting, EachPatternThatMatchesNothingWarnsOnce) {
  EXPECT_THAT(warnings_of({.include = {"l.*", "a", "a"},
                           .exclude = {"b"},
                           .dtype = DType::F16,
                           .keep = {"c"},
                           .rename = {{"d", "x"}},
                           .drop_metadata = {"e"}}),
              ElementsAre(HasSubstr("--include \"a\""), HasSubstr("--exclude \"b\""),
                          HasSubstr("--keep \"c\""), HasSubstr("--rename \"d=x\""),
                          HasSubstr("--drop-metadata \"e\"")));
}

TEST_F(Converting, MetadataKeepsItsType) {
  const std::string key = "llama.context_length";
  convert(gguf_model(), out / "a.gguf", {.metadata = {{key, "4096"}}});
  EXPECT_THAT(read_file(out / "a.gguf"), HasSubstr(key + raw<std::uint32_t>({4, 4096})));
  expect_error(InvalidArgument, {key, "U32"},
               [&] { convert(gguf_model(), out / "b.gguf", {.metadata = {{key, "long"}}}); });
}

TEST_F(Converting, WrongUsageIsRefusedBeforeTheSourceIsOpened) {
  const auto expect_refused = [&](const ConvertOptions& options, const std::string& words) {
    expect_error(InvalidArgument, {words}, [&] { convert(folder / "absent", out, options); });
  };
  expect_refused({.keep = {"*"}}, "--keep needs");
  expect_refused({.group_size = 32}, "--group-size needs");
  expect_refused({.dequantize = true, .group_size = -32}, "not -32");
  expect_refused({.dequantize = true, .quantize = "Q8_0"}, "excludes");
  expect_error(InvalidArgument, {"standard output"}, [&] { convert(folder / "absent", "-"); });
}

// The program relies on this to know from when on a signal must wait for the cleaning up.
TEST_F(Converting, TheFirstReportComesBeforeAnythingIsCreated) {
  std::stop_source stop;
  const auto stop_at_once = [&](const Progress& progress) {
    EXPECT_EQ(std::pair(progress.done, progress.total),
              std::pair(std::uint64_t{0}, std::uint64_t{16}));
    EXPECT_THAT(list_tree(out), IsEmpty());
    stop.request_stop();
  };
  expect_error(Cancelled, {}, [&] {
    convert(source, out / "new", {.progress = stop_at_once, .stop = stop.get_token()});
  });
  EXPECT_THAT(list_tree(out), IsEmpty());
}

}  // namespace convert_test
}  // namespace loadstone::test
