// Saving when nothing goes wrong with the disk: outputs and destinations.

#include <algorithm>
#include <cerrno>

#include "formats/save_support.h"
#include "formats/sets/side_files.h"
#include "support/syscall_faults.h"

namespace loadstone::test {
namespace save_test {

using enum ErrorCode;
using namespace save_support;

unsigned mode_of(const fs::path& path) {
  return static_cast<unsigned>(fs::symlink_status(path).permissions());
}

class Saving : public InFolder {
 protected:
  Saving() : umask_(set_umask(027)) {}
  ~Saving() override { set_umask(umask_); }

  const Model sample{{"a", "12"}, {"b", "34"}, {"c", "56"}};
  const TensorMap tensors = tensors_of(sample);
  const fs::path path = folder / kSingle;

 private:
  unsigned umask_;
};

TEST_F(Saving, EachKindOfOutputGetsTheSameBytes) {
  // Sizes on both sides of what is gathered into one write.
  Model model{{"large", pattern(3'000'001)}, {"none", ""}, {"z", "z"}};
  for (int i = 0; i < 20; ++i) model[std::to_string(i)] = pattern(20'000 + i * 700);
  const TensorMap many = tensors_of(model);
  save(path, many);
  const std::string expected = read_file(path);
  EXPECT_TRUE(loaded(path) == model);

  std::vector<std::byte> bytes = to_bytes("replaced");
  save(bytes, open(path));
  EXPECT_TRUE(to_text(bytes) == expected);
  save(bytes, open(bytes));
  EXPECT_TRUE(to_text(bytes) == expected);

  std::ostringstream stream;
  stream << "kept";
  save(stream, many);
  EXPECT_TRUE(stream.str() == "kept" + expected);

  for (const bool can_seek : {false, true}) {
    const auto sink = std::make_shared<RecordingSink>(can_seek);
    save(sink, many);
    EXPECT_TRUE(sink->bytes == expected);
    EXPECT_EQ(sink->reserved, expected.size());
    EXPECT_EQ(sink->commits, 1);
  }
  save(file_sink(folder / "any.name"), many);
  EXPECT_TRUE(read_file(folder / "any.name") == expected);
  EXPECT_EQ(tree(), (Tree{"any.name", kSingle}));
}

TEST_F(Saving, AnOutputThatCannotTakeTheFileIsReported) {
  const auto sink = std::make_shared<RecordingSink>(true);
  expect_error(InvalidArgument, {"recorder", "3 shards", "only a path"},
               [&] { save(sink, tensors, {.max_shard_size = 2}); });
  sink->is_full = true;
  EXPECT_THROW(save(sink, tensors), std::length_error);
  EXPECT_EQ(sink->commits, 0);
  std::ofstream closed;
  expect_error(Io, {"<stream>", "cannot write"}, [&] { save(closed, tensors); });
  expect_error(InvalidArgument, {"null"}, [&] { save(std::shared_ptr<Sink>(), tensors); });
}

TEST_F(Saving, ShardsFillInOrderAndGetAnIndex) {
  const Model model{{"a", "12"}, {"b", "34"}, {"c", "too large"}, {"d", ""}, {"e", "5"}};
  save(path, tensors_of(model), {.metadata = Metadata{{"k", "v"}}, .max_shard_size = 4});
  EXPECT_EQ(tree(), (Tree{shard(1, 3), shard(2, 3), shard(3, 3), kIndex}));
  EXPECT_EQ(read_file(folder / kIndex), R"({
  "metadata": {
    "total_size": 14
  },
  "weight_map": {
    "a": "model-00001-of-00003.safetensors",
    "b": "model-00001-of-00003.safetensors",
    "c": "model-00002-of-00003.safetensors",
    "d": "model-00002-of-00003.safetensors",
    "e": "model-00003-of-00003.safetensors"
  }
}
)");
  EXPECT_EQ(loaded(path), model);
  EXPECT_TRUE(open(folder / shard(3, 3)).metadata() == (Metadata{{"format", "pt"}, {"k", "v"}}));
  save(path, open(path), {.max_shard_size = 14});
  EXPECT_EQ(tree(), Tree{kSingle});
  EXPECT_EQ(loaded(path), model);
}

TEST_F(Saving, MetadataSurvivesOrIsReplacedAndFoldersAddFormat) {
  const Checkpoint source = open(to_bytes(file_of(sample, R"({"k":"v"})")));
  const auto metadata_after = [&](const fs::path& to, const SaveOptions& options) {
    save(to, source.filter("a"), options);
    return open(to).metadata();
  };
  EXPECT_TRUE(metadata_after(path, {}) == (Metadata{{"k", "v"}}));
  EXPECT_TRUE(metadata_after(path, {.metadata = Metadata{{"n", 7}, {"on", true}}}) ==
              (Metadata{{"n", "7"}, {"on", "true"}}));
  EXPECT_TRUE(metadata_after(folder / "out", {}) == (Metadata{{"format", "pt"}, {"k", "v"}}));
  const Metadata mlx{{"format", "mlx"}};
  EXPECT_TRUE(metadata_after(folder / "out", {.metadata = mlx}) == mlx);
}

TEST_F(Saving, TransposedBroadcastAndBigEndianArraysWriteTheirLogicalValues) {
  using Shorts = std::vector<std::int16_t>;
  const Tensor base = tensor_of(DType::I16, {2, 3}, raw(Shorts{1, 2, 3, 4, 5, 6}));
  const TensorMap views{{"transposed", base.transpose()},
                        {"broadcast", Tensor::wrap(base.buffer(), DType::I16, {2, 2}, {0, 1})},
                        {"reversed", Tensor::wrap(base.buffer(), DType::I16, {3}, {-2}, 10)},
                        {"big", base.transpose()},
                        {"big complex", tensor_of(DType::C64, {1}, "abcdefgh")}};
  save(path, open(views).byteswap("big*"));
  EXPECT_EQ(loaded(path), (Model{{"transposed", raw(Shorts{1, 4, 2, 5, 3, 6})},
                                 {"broadcast", raw(Shorts{1, 2, 1, 2})},
                                 {"reversed", raw(Shorts{6, 4, 2})},
                                 {"big", raw(Shorts{0x100, 0x400, 0x200, 0x500, 0x300, 0x600})},
                                 {"big complex", "dcbahgfe"}}));
  EXPECT_EQ(open(path).info("transposed").shape, (Shape{3, 2}));
}

TEST_F(Saving, TiedTensorsAreWrittenOnceOnlyOnRequest) {
  const Tensor shared = tensor_of(DType::U8, {2, 2}, "1234");
  const TensorMap tied{{"embed", shared},
                       {"head", shared},
                       {"equal", tensor_of(DType::U8, {2, 2}, "1234")},
                       {"turned", shared.transpose()}};
  save(path, tied);
  EXPECT_EQ(open(path).size(), 4U);
  save(path, tied, {.write_tied_once = true});
  EXPECT_EQ(loaded(path), (Model{{"embed", "1234"}, {"equal", "1234"}, {"turned", "1324"}}));
  EXPECT_TRUE(open(path).metadata() == (Metadata{{"head", "embed"}}));

  // With no place to record the tie, dropping the tensor would lose it.
  save(path, tied, {.metadata = Metadata{{"head", "taken"}}, .write_tied_once = true});
  EXPECT_TRUE(open(path).contains("head"));
  EXPECT_EQ(open(path).metadata().at("head").text(), "taken");
}

TEST_F(Saving, WhatTheFormatCannotHoldIsRefusedBeforeAnythingIsWritten) {
  const auto refused = [&](const std::string& name, const Tensor& tensor, const Names& parts) {
    TensorMap all = tensors;
    all[name] = tensor;
    const SyscallFaults watch;
    expect_error(Unsupported, parts, [&] { save(folder / "out", all, {.max_shard_size = 2}); });
    EXPECT_TRUE(watch.calls("mkdir").empty() && watch.calls("pwrite").empty());
  };
  refused("__metadata__", tensors.at("a"), {"out: ", "__metadata__"});
  refused("z\xFF", tensors.at("a"), {"out: ", "UTF-8"});
  refused("z", Tensor::empty(DType::C128, {1}), {"out: ", "\"z\"", "C128"});
  EXPECT_EQ(tree(), Tree{});
}

TEST_F(Saving, MetadataThatTheFormatCannotHoldIsLeftOutWithAWarning) {
  Names warnings;
  save(path, tensors,
       {.metadata = Metadata{{"bad", "\xC0"}, {"good", "v"}},
        .on_warning = [&](const Warning& warning) { warnings.push_back(warning.message); }});
  EXPECT_THAT(warnings, testing::ElementsAre(testing::HasSubstr("\"bad\"")));
  EXPECT_TRUE(open(path).metadata() == (Metadata{{"good", "v"}}));
}

TEST_F(Saving, TensorsMappedFromTheReplacedFileStayRight) {
  const Model old{{"a", pattern(300'000)}, {"b", pattern(200'000)}};
  save(path, tensors_of(old));
  const Checkpoint opened = open(path);
  const TensorMap mapped = opened.load({.io = IoMode::Map});
  ASSERT_GT(memory().mapped, 0U);
  save(path, TensorMap{{"a", mapped.at("b")}, {"b", mapped.at("a")}});
  EXPECT_TRUE(loaded(path) == (Model{{"a", old.at("b")}, {"b", old.at("a")}}));
  EXPECT_TRUE(model_of(mapped) == old);
  EXPECT_TRUE(loaded(opened) == old);
}

TEST_F(Saving, TheExtensionDecidesBetweenAFileAndAModelFolder) {
  fs::create_directory(folder / "there.bin");
  for (const char* name : {"W.SafeTensors", "Qwen3-0.6B", "a/b", "odd.safetensor/", "there.bin"}) {
    save(folder / name, tensors);
    EXPECT_EQ(loaded(folder / name), sample) << name;
  }
  save(folder / "named.bin", tensors, {.format = "safetensors"});
  EXPECT_EQ(tree(),
            (Tree{"W.SafeTensors", "Qwen3-0.6B", "Qwen3-0.6B/model.safetensors", "a", "a/b",
                  "a/b/model.safetensors", "odd.safetensor", "odd.safetensor/model.safetensors",
                  "there.bin", "there.bin/model.safetensors", "named.bin"}));
}

// A bucket's listing can give such a name.
TEST_F(Saving, ASideFileWhoseNameLeavesTheFolderIsNotCarried) {
  put("source/config.json", "{}");
  put("outside.py", "mine");
  formats::SideFiles files{io::local_place(folder / "source"), {}, {}};
  for (const char* name : {"config.json", "../outside.py", R"(a\..\..\outside.py)"})
    files.carry(name);
  EXPECT_EQ(files.names, std::vector<Path>{"config.json"});
  EXPECT_EQ(files.unreadable.size(), 2);
}

TEST_F(Saving, ADestinationThatIsAMistakeIsRefused) {
  put("notes", "mine");
  fs::create_directories(folder / "odd" / kSingle);
  if (is_unix()) make_pipe(folder / "pipe.safetensors");
  const Tree before = tree();
  const auto refused = [&](const std::string& name, ErrorCode code, const std::string& part) {
    expect_error(code, {name, part}, [&] { save(folder / name, tensors); });
  };
  refused("w.safetensor", InvalidArgument, "did you mean .safetensors");
  refused("w.h5", InvalidArgument, "cannot write .h5");
  refused(kIndex, InvalidArgument, "an index is written with its shards");
  refused("notes", InvalidArgument, "this is a file");
  expect_error(FileNotFound, {"notes: cannot make the folder: Not a directory"},
               [&] { save(folder / "notes/inside", tensors); });
  refused("absent/w.safetensors", FileNotFound, "cannot create");
  if (is_unix()) refused("pipe.safetensors", Io, "not a regular file");
  if (!is_unix()) refused("llama3:8b.gguf", InvalidArgument, "no such name");
  refused("odd", Io, "Is a directory");
  refused(std::string(250, 'n') + ".safetensors", Io, "too long");
  expect_error(InvalidArgument, {"empty"}, [&] { save("", tensors); });
  expect_error(InvalidArgument, {"\"tar\""}, [&] { save(path, tensors, {.format = "tar"}); });
  EXPECT_EQ(tree(), before);
}

TEST_F(Saving, RelativePathsMeanTheWorkingDirectoryAtTheCall) {
  const fs::path before = fs::current_path();
  fs::current_path(folder.path());
  Writer single("w.safetensors", open(tensors));
  Writer sharded("out", open(tensors), {.max_shard_size = 4});
  fs::current_path(before);
  for (Writer* writer : {&single, &sharded}) {
    writer->write(open(tensors));
    writer->commit();
  }
  EXPECT_EQ(loaded(folder / "w.safetensors"), sample);
  EXPECT_EQ(loaded(folder / "out"), sample);
}

TEST_F(Saving, WithoutOverwriteNothingIsReplaced) {
  for (const std::uint64_t old_size : {0, 2, 4}) {
    save(path, tensors, {.max_shard_size = old_size});
    const Tree before = tree();
    for (const std::uint64_t size : {0, 2}) {
      expect_error(FileExists, {text_of(folder / "model"), "exists"}, [&] {
        save(path, tensors_of({{"x", "12"}, {"y", "34"}}),
             {.max_shard_size = size, .overwrite = false});
      });
    }
    EXPECT_EQ(tree(), before);
    EXPECT_EQ(loaded(path), sample);
  }
  save(folder / "new.safetensors", tensors, {.overwrite = false});
  EXPECT_EQ(loaded(folder / "new.safetensors"), sample);
}

TEST_F(Saving, WithoutOverwriteAFileThatAppearsMeanwhileStays) {
  for (const std::uint64_t size : {0, 2}) {
    for (const int link_error : {0, EPERM}) {
      const SyscallFaults faults([&](const Syscall& call) {
        return Fault{.error = call.name == "link" ? link_error : 0};
      });
      Writer writer(path, open(tensors), {.max_shard_size = size, .overwrite = false});
      writer.write(open(tensors));
      put(kSingle, "theirs");
      expect_error(FileExists, {kSingle}, [&] { writer.commit(); });
      EXPECT_EQ(read_file(path), "theirs");
      fs::remove(path);
      EXPECT_EQ(tree(), Tree{});
    }
  }
}

TEST_F(Saving, ANewFileFollowsTheUmaskAndAReplacedOneKeepsItsMode) {
  if (!is_unix()) GTEST_SKIP() << "files have no modes on Windows";
  for (const std::uint64_t size : {0, 4}) {
    save(path, tensors, {.max_shard_size = size});
    for (const std::string& name : tree()) {
      EXPECT_EQ(mode_of(folder / name), 0640U) << name;
      fs::permissions(folder / name, fs::perms{0604});
    }
    save(path, tensors, {.max_shard_size = size});
    for (const std::string& name : tree()) {
      EXPECT_EQ(mode_of(folder / name), 0604U) << name;
      fs::remove(folder / name);
    }
  }
  save(folder / "out", tensors);
  EXPECT_EQ(mode_of(folder / "out"), 0750U);
}

TEST_F(Saving, LinksAreReplacedAndNeverWrittenThrough) {
  const fs::path blob = put("blobs/1", "shared");
  fs::permissions(blob, fs::perms{0444});
  fs::create_hard_link(blob, folder / "hard.safetensors");
  make_symlink("blobs/1", path);
  make_symlink("blobs/gone", folder / "broken.safetensors");
  for (const char* name : {kSingle, "hard.safetensors", "broken.safetensors"}) {
    save(folder / name, tensors);
    EXPECT_FALSE(fs::is_symlink(folder / name));
    EXPECT_EQ(loaded(folder / name), sample);
  }
  EXPECT_EQ(mode_of(path), 0640U);
  for (const int number : {1, 2}) make_symlink("blobs/1", folder / shard(number, 2, "w"));
  save(folder / "w.safetensors", tensors, {.max_shard_size = 4});
  EXPECT_EQ(loaded(folder / "w.safetensors"), sample);
  EXPECT_EQ(read_file(blob), "shared");
  EXPECT_EQ(list_tree(folder / "blobs"), Tree{"1"});
}

TEST_F(Saving, ExactlyTheReplacedSetIsRemoved) {
  save(path, tensors, {.max_shard_size = 2});
  const Tree others{shard(1, 3, "model.ema"),
                    "model.fp16.safetensors",
                    "pytorch_model.bin",
                    shard(1, 9),
                    "config.json",
                    "model.safetensors.bak"};
  for (const std::string& name : others) put(name, "mine");
  const auto with_others = [&](Tree names) {
    names.insert(others.begin(), others.end());
    return names;
  };
  save(folder.path(), tensors, {.max_shard_size = 4});
  EXPECT_EQ(tree(), with_others({shard(1, 2), shard(2, 2), kIndex}));
  save(path, tensors);
  EXPECT_EQ(tree(), with_others({kSingle}));
}

TEST_F(Saving, AnOldIndexGetsOnlyWeightsInItsOwnFolderRemoved) {
  for (const char* name : {"m/part.safetensors", "m/notes.txt", "m/sub/x.bin", "outside.bin"}) {
    put(name, "mine");
  }
  put(fs::path("m") / kIndex,
      index_of({{"a", "part.safetensors"}, {"b", "notes.txt"}, {"c", "sub/x.bin"}}));
  save(folder / "m", tensors);
  put(fs::path("m") / kIndex, index_of({{"a", "../outside.bin"}}));
  save(folder / "m", tensors);
  EXPECT_EQ(tree(), (Tree{"m", "m/model.safetensors", "m/notes.txt", "m/sub", "m/sub/x.bin",
                          "outside.bin"}));
}

TEST_F(Saving, ProgressRisesToTheTotal) {
  const TensorMap large = tensors_of({{"a", std::string(9'000'000, 'a')}, {"b", "b"}});
  std::vector<std::uint64_t> done;
  save(path, large, {.max_shard_size = 1, .sync = false, .progress = [&](const Progress& progress) {
                       EXPECT_EQ(progress.total, 9'000'001U);
                       done.push_back(progress.done);
                     }});
  ASSERT_GT(done.size(), 2U);
  EXPECT_TRUE(std::ranges::is_sorted(done));
  EXPECT_EQ(done.back(), 9'000'001U);
}

TEST_F(Saving, CancellingOrThrowingFromProgressLeavesAllAsItWas) {
  save(path, tensors);
  const TensorMap large = tensors_of({{"a", std::string(3'000'000, 'a')}, {"b", "b"}});
  for (const fs::path& to : {path, folder / "new/folder"}) {
    for (const std::uint64_t size : {0, 1}) {
      for (const std::uint64_t after : {1, 3'000'001}) {
        std::stop_source stop;
        SaveOptions options{.max_shard_size = size, .sync = false, .stop = stop.get_token()};
        options.progress = [&](const Progress& progress) {
          if (progress.done >= after) stop.request_stop();
        };
        expect_error(Cancelled, {}, [&] { save(to, large, options); });
        options.stop = {};
        options.progress = [&](const Progress& progress) {
          if (progress.done >= after) throw std::range_error("enough");
        };
        EXPECT_THROW(save(to, large, options), std::range_error);
        EXPECT_EQ(tree(), Tree{kSingle});
      }
    }
  }
  EXPECT_EQ(loaded(path), sample);
}

}  // namespace save_test
}  // namespace loadstone::test
