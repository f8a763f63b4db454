// What can be opened: each kind of input, folders, and shard indexes.

#include <cerrno>

#include "formats/samples.h"
#include "io/folder.h"
#include "support/syscall_faults.h"

namespace loadstone::test {
namespace open_test {

using enum ErrorCode;

/// Gives the first bytes of a file of any size, and throws if asked for others.
class PartialSource final : public Source {
 public:
  PartialSource(std::string bytes, std::uint64_t size) : bytes_(std::move(bytes)), size_(size) {}

  std::string name() const override { return "partial"; }
  std::uint64_t size() const override { return size_; }
  void read(std::uint64_t offset, std::span<std::byte> out) const override {
    if (offset + out.size() > bytes_.size()) throw std::out_of_range("not here");
    std::memcpy(out.data(), bytes_.data() + offset, out.size());
  }

 private:
  std::string bytes_;
  std::uint64_t size_;
};

class Inputs : public InFolder {
 protected:
  const Model sample{{"a", "12"}, {"b", "345"}};
  const std::string file = file_of(sample, R"({"k":"v"})");
};

TEST_F(Inputs, EachKindGivesTheSameCheckpoint) {
  const fs::path path = put(kSingle, file);
  const std::vector<std::byte> bytes = to_bytes(file);
  std::istringstream stream("skipped" + file);
  stream.seekg(7);
  const std::vector<std::pair<Checkpoint, std::string>> opened{
      {open(path), text_of(path)},
      {open(path.string()), text_of(path)},
      {open(text_of(path).c_str()), text_of(path)},
      {open(folder.path()), text_of(path)},
      {open(open(path)), text_of(path)},
      {open(bytes), "<bytes>"},
      {open(std::span(bytes)), "<bytes>"},
      {open(to_bytes(file)), "<bytes>"},
      {open(Buffer(file.data(), file.size())), "<bytes>"},
      {open(stream), "<stream>"},
      {open(std::make_shared<PartialSource>(file, file.size())), "partial"}};
  for (const auto& [checkpoint, name] : opened) {
    SCOPED_TRACE(name);
    EXPECT_EQ(checkpoint.sources(), Names{name});
    EXPECT_EQ(checkpoint.format(), "safetensors");
    EXPECT_EQ(checkpoint.metadata().at("k").text(), "v");
    EXPECT_EQ(checkpoint.info("b").location->offset, file.size() - 3);
    EXPECT_EQ(loaded(checkpoint), sample);
  }
}

TEST_F(Inputs, BorrowedBytesAndTensorsAreNotCopiedByOpening) {
  std::vector<std::byte> bytes = to_bytes(file);
  const TensorMap tensors = tensors_of(sample);
  const Checkpoint of_bytes = open(bytes);
  const Checkpoint of_tensors = open(tensors);
  bytes.back() = tensors.at("b").data()[2] = std::byte{'!'};
  EXPECT_EQ(loaded(of_bytes).at("b"), "34!");
  EXPECT_EQ(loaded(of_tensors).at("b"), "34!");
  EXPECT_EQ(of_tensors.format(), "memory");
  EXPECT_FALSE(of_tensors.info("a").location);
}

TEST_F(Inputs, ListsNestAndKeepTheirOrder) {
  const std::string z = text_of(put("z", file_of({{"z", "z"}})));
  const std::string y = text_of(put("y", file_of({{"y", "yy"}})));
  EXPECT_EQ(open({z.c_str(), y.c_str()}).names(), (Names{"z", "y"}));
  EXPECT_EQ(open(Names{y, z}).format(), "safetensors");

  const Checkpoint all =
      open({z, {tensors_of({{"m", "m"}}), {open(to_bytes(file)).filter("b"), y}}});
  EXPECT_EQ(all.names(), (Names{"z", "m", "b", "y"}));
  EXPECT_EQ(loaded(all), (Model{{"b", "345"}, {"m", "m"}, {"y", "yy"}, {"z", "z"}}));
  EXPECT_EQ(all.sources(), (Names{z, "<bytes>", y}));
  EXPECT_EQ(all.info("y").location->source, 2U);
  EXPECT_EQ(all.format(), "mixed");
}

TEST_F(Inputs, OneNameInTwoFilesIsRefusedWithBoth) {
  const fs::path first = put("first", file);
  const fs::path second = put("second", file_of({{"b", "x"}}));
  expect_error(DuplicateName, {"\"b\"", "in " + first.string(), "in " + second.string()},
               [&] { open({first, second}); });
}

TEST_F(Inputs, MetadataIsJoinedAndTheFirstValueWinsWithAWarning) {
  const Checkpoint both = open({to_bytes(file), put("late", file_of({}, R"({"k":"w","n":"1"})"))});
  EXPECT_TRUE(both.metadata() == (Metadata{{"k", "v"}, {"n", "1"}}));
  expect_warning(both, WarningCode::Ignored, {"late", "\"k\""});
}

TEST_F(Inputs, LoadPassesOnTheWarningsFromOpening) {
  Names heard;
  load(to_bytes(file + "..."),
       {.on_warning = [&](const Warning& w) { heard.push_back(w.message); }});
  EXPECT_EQ(heard, Names{"<bytes>: 3 extra bytes after the last tensor"});
}

TEST_F(Inputs, OpeningReadsNoMoreThanTheHeaderAndTheFirstKilobyte) {
  constexpr std::uint64_t kHuge = 1ULL << 42U;
  std::string head =
      safetensors_file("{" + entry("huge", "U8", fmt::format("[{}]", kHuge), 0, kHuge) + "," +
                       entry("last", "F32", "[]", kHuge, kHuge + 4) + "}");
  const std::size_t data = head.size();
  head.resize(1024);
  const Checkpoint checkpoint = open(std::make_shared<PartialSource>(head, data + kHuge + 4));
  EXPECT_EQ(checkpoint.info("huge").bytes, kHuge);
  EXPECT_EQ(checkpoint.info("last").location->offset, data + kHuge);
  EXPECT_THROW(checkpoint.load("last"), std::out_of_range);

  put(kSingle, file_of({{"t", std::string(100'000, 'x')}}));
  const SyscallFaults watch;
  open(folder.path());
  ASSERT_FALSE(watch.calls("pread").empty());
  for (const Syscall& call : watch.calls("pread")) EXPECT_LE(call.offset + call.size, 1024U);
  EXPECT_TRUE(watch.calls("mmap").empty());
}

TEST_F(Inputs, TheContentDecidesWhateverTheExtension) {
  for (const char* name : {"a/w.bin", "b/w.ckpt", "c/W.SAFETENSORS", "d/3f9a0c", "e/w.json"}) {
    EXPECT_EQ(loaded(put(name, file)), sample) << name;
    EXPECT_EQ(loaded((folder / name).parent_path()), sample) << name;
  }
}

TEST_F(Inputs, WhatCannotBeReadIsRefusedByName) {
  expect_error(FileNotFound, {"absent: cannot open"}, [&] { open(folder / "absent"); });
  expect_error(FileNotFound, {"empty"}, [] { open(""); });
  if (is_unix()) {
    make_symlink("../blobs/gone", folder / "link");
    expect_error(FileNotFound, {"link: ", "../blobs/gone"}, [&] { open(folder / "link"); });
    make_pipe(folder / "pipe");
    expect_error(Io, {"pipe: not a regular file"}, [&] { open(folder / "pipe"); });
  }
  expect_error(InvalidArgument, {"empty"}, [] { open(Names{}); });
  expect_error(InvalidArgument, {"null"}, [] { open(std::shared_ptr<Source>()); });
  expect_error(Truncated, {"<bytes>: empty"}, [] { open(to_bytes("")); });

  std::ifstream closed(folder / "absent");
  expect_error(Io, {"<stream>", "not open"}, [&] { open(closed); });
  struct : std::streambuf {
  } cannot_seek;
  std::istream pipe(&cannot_seek);
  expect_error(Io, {"<stream>", "cannot seek"}, [&] { open(pipe); });
}

TEST_F(Inputs, ShortAndInterruptedReadsContinueAndFailedOnesAreReported) {
  const fs::path path = put(kSingle, file);
  {
    const SyscallFaults faults([count = 0](const Syscall& call) mutable {
      const bool interrupt = (call.name == "open" || call.name == "pread") && ++count % 2 == 1;
      return Fault{.error = interrupt ? EINTR : 0, .most_bytes = 3};
    });
    EXPECT_EQ(loaded(path), sample);
  }
  const SyscallFaults faults("pread", 3, {.error = EIO});
  expect_error(Io, {kSingle, "read at byte 8", "Input/output error"}, [&] { open(path); });
}

class Folders : public InFolder {
 protected:
  void put_shards(const std::string& stem = "model") const {
    put(shard(1, 2, stem), file_of({{"a", "1"}}));
    put(shard(2, 2, stem), file_of({{"b", "2"}}));
  }
  void put_set() const {
    put_shards();
    put(kIndex, index);
  }
  void expect_refused(ErrorCode code, Names parts, const OpenOptions& options = {},
                      std::source_location caller = std::source_location::current()) const {
    parts.push_back(text_of(folder.path()));
    expect_error(code, parts, [&] { open(folder.path(), options); }, caller);
  }

  const Model set{{"a", "1"}, {"b", "2"}};
  const std::string index = index_of({{"b", shard(2, 2)}, {"a", shard(1, 2)}});
};

TEST_F(Folders, ASetOpensByItsFolderItsIndexOrItsName) {
  put_set();
  put("config.json", "\xEF\xBB\xBF{\"limit\": Infinity, not even JSON");
  for (const fs::path& path : {folder.path(), folder / "", folder / kIndex, folder / kSingle}) {
    const Checkpoint checkpoint = open(path, {.format = "safetensors"});
    EXPECT_EQ(loaded(checkpoint), set) << path;
    EXPECT_EQ(checkpoint.sources(),
              (Names{text_of(folder / shard(1, 2)), text_of(folder / shard(2, 2))}));
    EXPECT_EQ(checkpoint.info("b").location->source, 1U);
    EXPECT_TRUE(checkpoint.warnings().empty() && checkpoint.metadata().empty());
  }
  EXPECT_EQ(open(folder / shard(2, 2)).names(), Names{"b"});
}

TEST_F(Folders, SiblingsAreFoundBesideTheLinkInTheHubsCache) {
  const fs::path snapshot = folder / "snapshots/abc";
  fs::create_directories(snapshot);
  int blobs = 0;
  for (const auto& [name, bytes] : Model{{kIndex, index},
                                         {shard(1, 2), file_of({{"a", "1"}})},
                                         {shard(2, 2), file_of({{"b", "2"}})}}) {
    const std::string blob = fmt::format("blobs/{}", ++blobs);
    put(blob, bytes);
    make_symlink("../../" + blob, snapshot / name);
  }
  EXPECT_EQ(loaded(snapshot), set);
  EXPECT_EQ(loaded(snapshot / kIndex), set);
  fs::remove(folder / "blobs/2");
  expect_error(FileNotFound, {shard(2, 2)}, [&] { open(snapshot); });
}

TEST_F(Folders, OneSetIsOpenedAndTheRestAreNamedAsIgnored) {
  put_set();
  const Names others{"consolidated.safetensors", "pytorch_model.bin", "model.fp16.safetensors",
                     "._" + shard(1, 2), shard(1, 3)};
  for (const std::string& name : others) put(name, "never read");
  const Checkpoint checkpoint = open(folder.path());
  EXPECT_EQ(loaded(checkpoint), set);
  expect_warning(checkpoint, WarningCode::Ignored, others);
}

TEST_F(Folders, NamesRankInTheDocumentedOrder) {
  const Names ranked{kSingle,
                     kIndex,
                     shard(1, 1),
                     "diffusion_pytorch_model.safetensors",
                     "consolidated.safetensors",
                     "adapter_model.safetensors",
                     "pytorch_model.bin",
                     "diffusion_pytorch_model.bin",
                     "adapter_model.bin",
                     "z.safetensors.index.json",
                     "y.safetensors",
                     "x.pt",
                     "blob"};
  for (const std::string& name : ranked) {
    const std::string weights = file_of({{name, "x"}});
    put(name, name.ends_with(".json") ? index_of({{name, "parts/" + name}}) : weights);
    put("parts/" + name, weights);
  }
  for (const std::string& name : ranked) {
    EXPECT_EQ(open(folder.path()).names(), Names{name});
    fs::remove(folder / name);
  }
  put("training_args.bin", "state");
  EXPECT_EQ(open(folder.path()).names(), Names{"parts." + ranked.front()});
  fs::remove_all(folder / "parts");
  put("logs/notes.txt", "text");
  expect_refused(FileNotFound, {"no file of weights", "subfolders", "\"logs\""});
}

TEST_F(Folders, WhereTheRuleCannotDecideTheChoicesAreListed) {
  put("one", file_of(set));
  put("two", file_of(set));
  expect_refused(UnknownFormat, {"\"one\", \"two\""});
  put("left.safetensors", file_of(set));
  put_shards("right");
  expect_refused(UnknownFormat, {"left.safetensors", shard(1, 2, "right")});
  put_shards();
  put(shard(1, 1), file_of(set));
  expect_refused(UnknownFormat, {shard(1, 1), shard(1, 2)});
}

TEST_F(Folders, ACompleteNumberedSetNeedsNoIndex) {
  put_shards();
  EXPECT_EQ(loaded(folder.path()), set);
  put(shard(2, 4), file_of({{"stale", "x"}}));
  EXPECT_EQ(loaded(folder.path()), set);

  Names in_order;
  for (int number = 1; number <= 11; ++number) {
    in_order.push_back(std::to_string(number));
    put(fmt::format("unpadded/w-{}-of-11.safetensors", number), file_of({{in_order.back(), "x"}}));
  }
  EXPECT_EQ(open(folder / "unpadded").names(), in_order);
}

TEST_F(Folders, ANumberedSetWithGapsNamesThemAll) {
  put(shard(2, 4), file_of(set));
  expect_refused(FileNotFound, {shard(1, 4), shard(3, 4), shard(4, 4)});
  put("vast/w-1-of-999999999999999.safetensors", file_of(set));
  expect_error(FileNotFound, {"missing"}, [&] { open(folder / "vast"); });
}

TEST_F(Folders, ShardsThatCountFromZeroWarnUnlessTheLastIsCertain) {
  put(shard(0, 2), file_of({{"a", "1"}}));
  put(shard(1, 2), file_of({{"b", "2"}}));
  EXPECT_EQ(loaded(folder.path()), set);
  expect_warning(open(folder.path()), WarningCode::Ignored, {"count from 0", shard(1, 2)});
  put(shard(2, 2), file_of({{"c", "3"}}));
  EXPECT_EQ(open(folder.path()).size(), 3U);
  EXPECT_TRUE(open(folder.path()).warnings().empty());
}

TEST_F(Folders, IndexesOfOtherNamesOpen) {
  put_shards();
  for (const char* name : {"pytorch_model.bin.index.json", "model.safetensors.index.fp16.json"}) {
    EXPECT_EQ(loaded(put(name, index)), set);
    put(fs::path(name).concat(".d") / name, index_of({{"t", "part"}}));
    put(fs::path(name).concat(".d") / "part", file_of({{"t", "x"}}));
    EXPECT_EQ(open((folder / name).concat(".d")).names(), Names{"t"});
  }
}

TEST_F(Folders, AnIndexMayHaveAByteOrderMarkCrlfAndMetadata) {
  put_shards();
  put(kIndex,
      fmt::format("\xEF\xBB\xBF{{\r\n\"metadata\": {{\"total_size\": 1.5e3, \"by\": \"me\"}},"
                  "\r\n\"weight_map\": {{\"a\": \"./{}\",\r\n\"b\": \"{}\"}}}}\r\n",
                  shard(1, 2), shard(2, 2)));
  EXPECT_EQ(loaded(folder.path()), set);
  EXPECT_TRUE(open(folder.path()).metadata() == (Metadata{{"by", "me"}}));
}

TEST_F(Folders, TheIndexDecidesForTheNamesThatItLists) {
  put_set();
  put(shard(1, 2), file_of({{"a", "1"}, {"b", "stale"}}));
  EXPECT_EQ(loaded(folder.path()), set);
  expect_warning(open(folder.path()), WarningCode::Nonstandard,
                 {shard(1, 2), "another shard", "\"b\""});
}

TEST_F(Folders, TensorsThatTheIndexDoesNotListLoadWithAWarning) {
  put_set();
  put(shard(1, 2), file_of({{"a", "1"}, {"c", "3"}}));
  EXPECT_EQ(loaded(folder.path()), (Model{{"a", "1"}, {"b", "2"}, {"c", "3"}}));
  expect_warning(open(folder.path()), WarningCode::Nonstandard,
                 {shard(1, 2), "does not list", "\"c\""});
  put(shard(2, 2), file_of({{"b", "2"}, {"c", "4"}}));
  expect_refused(DuplicateName, {"\"c\"", shard(1, 2), shard(2, 2)});
}

TEST_F(Folders, AStaleIndexNamesAllThatIsMissingAndTheWayOut) {
  put_shards();
  put(kIndex, index_of({{"a", shard(1, 2)}, {"b", shard(1, 2)}, {"gone", shard(2, 2)}}));
  expect_refused(Malformed, {kIndex, "\"b\", \"gone\"", "open the shards without it"});
  put(kIndex, index_of({{"a", shard(1, 3)}, {"b", shard(2, 3)}, {"gone", shard(2, 2)}}));
  expect_refused(FileNotFound, {kIndex, shard(1, 3), shard(2, 3), "\"gone\"", "move it away"});
  fs::remove(folder / kIndex);
  EXPECT_EQ(loaded(folder.path()), set);
}

TEST_F(Folders, AnIndexCannotLeaveItsFolder) {
  const std::string outside = text_of(put("outside.safetensors", file_of(set)));
  for (const std::string& path :
       Names{outside, "../outside.safetensors", "x/../../outside.safetensors"}) {
    const fs::path inside = put(fs::path("inside") / kIndex, index_of({{"a", path}}));
    expect_error(Malformed, {kIndex, path, "leaves the folder"}, [&] { open(inside); });
  }
}

TEST_F(Folders, ABrokenIndexOrShardIsNamed) {
  const auto refused = [&](const std::string& text, ErrorCode code, Names parts) {
    put(kIndex, text);
    parts.emplace_back(kIndex);
    expect_refused(code, parts);
  };
  put_shards();
  refused("", Truncated, {"empty"});
  refused(index.substr(0, 60), Malformed, {"not valid JSON"});
  refused(R"({"weight_map":[]})", UnknownFormat, {"weight_map"});
  refused(index_of({}), Malformed, {"weight_map is empty"});
  refused(R"({"weight_map":{"a":1}})", Malformed, {"\"a\"", "not a file's name"});
  refused(index_of({{"a", shard(1, 2) + "\\u0000x"}}), Malformed, {"not a file's name"});
  refused(index_of({{"a", kIndex}}), UnknownFormat, {"text"});
  refused(index_of({{"a", shard(1, 2)}, {"a", shard(2, 2)}}), DuplicateName,
          {"\"a\"", shard(1, 2), shard(2, 2)});
  put_set();
  fs::resize_file(folder / shard(2, 2), 20);
  expect_refused(Truncated, {shard(2, 2) + ": truncated"});
}

TEST_F(Folders, LimitsCountTheWholeSet) {
  put_set();
  const std::vector<Input> inputs{folder / kIndex, {folder / shard(1, 2), folder / shard(2, 2)}};
  const auto expect_limits = [](const Input& input) {
    EXPECT_EQ(open(input, {.limits = {.tensors = 2, .files = 2}}).size(), 2U);
    expect_error(LimitExceeded, {"is 2", "of 1", "limits.files"},
                 [&] { open(input, {.limits = {.files = 1}}); });
    expect_error(LimitExceeded, {"is 2", "of 1", "limits.tensors"},
                 [&] { open(input, {.limits = {.tensors = 1}}); });
  };
  for (const Input& input : inputs) expect_limits(input);
  EXPECT_EQ(open(folder.path(), {.limits = {.metadata_bytes = index.size()}}).size(), 2U);
  expect_refused(LimitExceeded, {kIndex, "limits.metadata_bytes"},
                 {.limits = {.metadata_bytes = index.size() - 1}});
  fs::remove(folder / kIndex);
  expect_limits(folder.path());
}

TEST_F(Folders, TheFileLimitIs20000AndCanBeRaised) {
  const auto put_index = [&](int files) {
    std::vector<std::pair<std::string, std::string>> weight_map(files);
    for (int i = 0; i < files; ++i) weight_map[i] = {std::to_string(i), std::to_string(i)};
    put(kIndex, index_of(weight_map));
  };
  // Past the limits, opening stops at this first shard.
  put("0", "");
  put_index(20'000);
  expect_refused(Truncated, {"empty"});
  put_index(20'001);
  expect_refused(LimitExceeded, {"20,001", "20,000"});
  expect_refused(Truncated, {"empty"}, {.limits = {.files = 20'001}});
}

class FewDescriptors : public testing::Test {
 protected:
  ~FewDescriptors() override { set_descriptor_limit(before_); }

 private:
  std::uint64_t before_ = set_descriptor_limit(256);
};

TEST_F(FewDescriptors, ASetOf1500ShardsSavesAndLoadsAndNoticesAChangedShard) {
  const TempFolder folder;
  Model model;
  for (int i = 1; i <= 1500; ++i) model[fmt::format("t{:04}", i)] = fmt::format("{:04}", i);
  save(folder.path(), tensors_of(model), {.max_shard_size = 1, .sync = false});
  const Checkpoint checkpoint = open(folder.path());
  ASSERT_EQ(checkpoint.sources().size(), 1500U);
  for (const IoMode io : {IoMode::Auto, IoMode::Read, IoMode::Direct, IoMode::Map}) {
    EXPECT_TRUE(model_of(checkpoint.load({.io = io, .threads = 8})) == model) << to_string(io);
  }

  for (const int number : {1, 1500}) {
    std::string bytes = read_file(folder / shard(number, 1500));
    bytes.back() = '!';
    io::move_file(write_file(folder / "new", bytes), folder / shard(number, 1500), true);
  }
  fs::remove(folder / shard(1499, 1500));
  EXPECT_EQ(loaded(checkpoint.filter("t0001")).at("t0001"), "0001");
  expect_error(FileChanged, {shard(1500, 1500), "replaced"}, [&] { checkpoint.load("t1500"); });
  expect_error(FileChanged, {shard(1499, 1500), "removed"}, [&] { checkpoint.load("t1499"); });
}

}  // namespace open_test
}  // namespace loadstone::test
