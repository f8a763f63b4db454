// The config and the tokenizer that a saved folder takes from its source.

#include "formats/save_support.h"

namespace loadstone::test {
namespace side_files_test {

using enum ErrorCode;
using namespace save_support;

class SideFiles : public InFolder {
 protected:
  SideFiles() {
    save(source, TensorMap{{"w", tensor_of(DType::F32, {2}, raw<float>({1, 2}))}}, {.sync = false});
    put("source/config.json", config("float32"));
  }

  static std::string config(std::string_view dtype) {
    return fmt::format(
        "{{\r\n \"torch_dtype\" : \"{0}\",\r\n \"limit\": [0.0, Infinity],\r\n \"text\": "
        "{{\"dtype\":\"{0}\"}}, \"ssm_dtype\": \"float32\"\r\n}}",
        dtype);
  }

  const fs::path source = folder / "source";
  const fs::path out = folder / "out";
};

TEST_F(SideFiles, AFolderGetsTheConfigAndTokenizerButNoOtherWeights) {
  Tree copied{"tokenizer.json", "tokenizer.model", "merges.txt",           "chat_template.jinja",
              "modeling_x.py",  "LICENSE",         "1_Pooling/config.json"};
  const std::string content = pattern(1'100'000);
  for (const std::string& name : copied) put(source / name, name + content);
  for (const char* name : {"pytorch_model.bin", "pytorch_model.bin.index.json", "optimizer.pt",
                           ".gitattributes", "._vocab.txt", "onnx/config.json"}) {
    put(source / name, "left behind");
  }
  fs::rename(source / "merges.txt", folder / "blob");
  make_symlink("../blob", source / "merges.txt");
  save(out, open(source), {.sync = false});
  for (const std::string& name : copied) EXPECT_TRUE(read_file(out / name) == name + content);
  EXPECT_FALSE(fs::is_symlink(out / "merges.txt"));
  EXPECT_EQ(read_file(out / "config.json"), config("float32"));
  copied.insert({"1_Pooling", "config.json", kSingle});
  EXPECT_EQ(list_tree(out), copied);
}

TEST_F(SideFiles, OnlyAModelsWeightsBringThemAndOnlyToAFolder) {
  save(out / "by name", open(source / kSingle));
  fs::copy_file(source / kSingle, source / "other.safetensors");
  save(out / "other", open(source / "other.safetensors"));
  save(out / "w.safetensors", open(source));
  EXPECT_EQ(list_tree(out), (Tree{"by name", "by name/config.json", "by name/model.safetensors",
                                  "other", "other/model.safetensors", "w.safetensors"}));
}

TEST_F(SideFiles, ACastChangesTheConfigsDTypeAndNothingElse) {
  put("source/config.json", "\xEF\xBB\xBF" + config("float32"));
  save(out, open(source).cast(DType::BF16).filter("w"));
  EXPECT_EQ(read_file(out / "config.json"), config("bfloat16"));
  save(out, open(source).cast(DType::F8_E4M3));
  EXPECT_EQ(read_file(out / "config.json"), config("float32"));

  save(source, open(source).cast(DType::F16));
  EXPECT_EQ(read_file(source / "config.json"), config("float16"));
  EXPECT_EQ(loaded(source).at("w"), raw<std::uint16_t>({0x3C00, 0x4000}));
}

TEST_F(SideFiles, OneThatCannotBeCopiedStopsTheSaveBeforeAnyChange) {
  put("out/config.json", "mine");
  expect_error(FileExists, {"out/config.json"},
               [&] { save(out, open(source), {.overwrite = false}); });
  make_symlink("gone", source / "tokenizer.json");
  expect_error(FileNotFound, {"tokenizer.json"}, [&] { save(out, open(source)); });
  EXPECT_EQ(list_tree(out), Tree{"config.json"});
  EXPECT_EQ(read_file(out / "config.json"), "mine");
}

}  // namespace side_files_test
}  // namespace loadstone::test
