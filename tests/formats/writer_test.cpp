// The `Writer`, which takes a file's tensors one by one.

#include <algorithm>
#include <cerrno>

#include "formats/save_support.h"
#include "support/syscall_faults.h"

namespace loadstone::test {
namespace writer_test {

using enum ErrorCode;
using namespace save_support;

class Writing : public InFolder {
 protected:
  void supply(Writer& writer, const Names& names) const {
    for (const std::string& name : names) writer.write(name, tensors.at(name));
  }

  const TensorMap tensors{{"a", tensor_of(DType::U8, {40'000}, pattern(40'000))},
                          {"b", tensor_of(DType::F32, {1}, "1234")},
                          {"c", tensor_of(DType::I16, {2, 1}, "5678")}};
  const std::vector<TensorInfo> declared{
      {"a", DType::U8, {40'000}}, {"b", DType::F32, {1}}, {"c", DType::I16, {2, 1}}};
  const fs::path path = folder / kSingle;
};

TEST_F(Writing, AnyOrderGivesWhatSaveGives) {
  std::vector<std::byte> expected;
  save(expected, tensors);
  Names names{"a", "b", "c"};
  do {
    std::vector<std::byte> bytes;
    Writer to_memory(bytes, declared);
    Writer to_file(path, declared, {.sync = false});
    Writer to_shards(folder / "set", declared, {.max_shard_size = 8, .sync = false});
    for (Writer* writer : {&to_memory, &to_file, &to_shards}) {
      EXPECT_FALSE(writer->needs_order());
      supply(*writer, names);
      writer->commit();
    }
    EXPECT_TRUE(bytes == expected && read_file(path) == to_text(expected));
    EXPECT_TRUE(loaded(folder / "set") == model_of(tensors));
  } while (std::ranges::next_permutation(names).found);
}

TEST_F(Writing, ASinkThatCannotSeekTellsTheOrder) {
  std::stringstream stream;
  Writer writer(stream, declared);
  EXPECT_TRUE(writer.needs_order() && writer.files().empty());
  EXPECT_EQ(writer.order(), (Names{"b", "c", "a"}));
  expect_error(InvalidArgument, {"\"b\" must be supplied before \"a\"", "order()"},
               [&] { supply(writer, {"a"}); });
  supply(writer, writer.order());
  writer.commit();
  EXPECT_TRUE(loaded(stream) == model_of(tensors));
}

TEST_F(Writing, AWrongCallIsRefusedAndTheWriterGoesOn) {
  Writer writer(path, declared);
  supply(writer, {"b"});
  expect_error(TensorNotFound, {kSingle, "\"d\""}, [&] { writer.write("d", tensors.at("b")); });
  expect_error(DuplicateName, {kSingle, "\"b\""}, [&] { supply(writer, {"b"}); });
  expect_error(DuplicateName, {"\"b\""}, [&] { writer.write(open(tensors)); });
  expect_error(ShapeMismatch, {"\"c\"", "[2, 1]", "[1, 2]"},
               [&] { writer.write("c", tensors.at("c").transpose()); });
  expect_error(InvalidArgument, {"\"c\"", "I16", "F16"},
               [&] { writer.write("c", Tensor::empty(DType::F16, {2, 1})); });
  expect_error(InvalidArgument, {kSingle, "\"c\", \"a\""}, [&] { writer.commit(); });
  EXPECT_FALSE(fs::exists(path));

  Writer moved = std::move(writer);
  moved.write(open(tensors).select({"a", "c"}));
  moved.commit();
  EXPECT_TRUE(loaded(path) == model_of(tensors));
  expect_error(InvalidArgument, {"committed"}, [&] { moved.commit(); });
}

TEST_F(Writing, AWrongDeclarationIsRefused) {
  const auto refused = [&](const std::vector<TensorInfo>& infos, ErrorCode code,
                           const Names& parts) {
    expect_error(code, parts, [&] { const Writer writer(path, infos, {.max_shard_size = 1}); });
  };
  refused({declared[0], declared[1], declared[0]}, DuplicateName, {"\"a\"", "1 and 3"});
  refused({{"t", DType::F32, {-1}}}, InvalidArgument, {"\"t\"", "-1"});
  refused({{"t", DType::F4, {3}}}, InvalidArgument, {"\"t\""});
  refused({{"t", DType::Unknown, {1}}}, InvalidArgument, {"\"t\""});
  refused({{"t", DType::U8, {1LL << 62U}}, declared[1]}, InvalidArgument, {"overflows"});
  std::vector<TensorInfo> many(20'001, declared[1]);
  for (std::size_t i = 0; i < many.size(); ++i) many[i].name = std::to_string(i);
  refused(many, LimitExceeded, {"20,001 shards"});
}

TEST_F(Writing, TheConstructorNamesItsFilesAndWritesNothing) {
  const Writer sharded(folder / "new", declared, {.max_shard_size = 8});
  const fs::path set = folder / "new";
  EXPECT_EQ(sharded.files(), (std::vector{set / shard(1, 2), set / shard(2, 2), set / kIndex}));
  const Writer single(path, declared);
  EXPECT_EQ(single.files(), std::vector{path});
  EXPECT_EQ(tree(), Tree{});
  const auto sink = std::make_shared<RecordingSink>(false);
  const Writer to_sink(sink, declared);
  EXPECT_TRUE(sink->reserved == 0 && sink->bytes.empty());
}

TEST_F(Writing, AWriterDestroyedBeforeItsCommitLeavesNothing) {
  put(kSingle, "old");
  std::vector<std::byte> bytes = to_bytes("old");
  for (const Names& names : {Names{"a", "b"}, Names{"a", "b", "c"}}) {
    Writer to_memory(bytes, declared);
    Writer to_file(path, declared);
    Writer to_shards(path, declared, {.max_shard_size = 8});
    Writer to_folder(folder / "new/folder", declared);
    for (Writer* writer : {&to_memory, &to_file, &to_shards, &to_folder}) supply(*writer, names);
  }
  EXPECT_EQ(tree(), Tree{kSingle});
  EXPECT_EQ(read_file(path) + to_text(bytes), "oldold");
}

TEST_F(Writing, AFailedWriteEndsTheWriter) {
  Writer writer(folder / "new", declared);
  const SyscallFaults faults("pwrite", 2, {.error = ENOSPC});
  expect_error(Io, {"new/model.safetensors", "No space left"}, [&] { supply(writer, {"a"}); });
  EXPECT_EQ(tree(), Tree{});
  expect_error(InvalidArgument, {"failed"}, [&] { supply(writer, {"a"}); });
}

}  // namespace writer_test
}  // namespace loadstone::test
