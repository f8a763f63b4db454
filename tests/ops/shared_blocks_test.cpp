// Saves on a file system whose files can share blocks, which `imitates_clone` stands in for.

#include <cerrno>

#include "loadstone/loadstone.h"
#include "support/model.h"
#include "support/syscall_faults.h"
#include "support/watch.h"

namespace loadstone::test {
namespace shared_blocks_test {

class SharedBlocks : public ::testing::TestWithParam<std::string> {
 protected:
  SharedBlocks() {
    // The sizes leave a gap after a tensor in GGUF, and one tensor is too small to share.
    const std::vector<Stored> tensors{stored(noise("a", DType::F32, {100'001})),
                                      stored(noise("b", DType::F32, {7})),
                                      stored(noise("c", DType::F32, {256, 256}, 2)),
                                      stored(noise("d", DType::F32, {256, 256}, 3))};
    save(source_, open(to_bytes(file_of(tensors))));
  }

  /// Returns how many ranges it tried to share. The file must be as if it had been written.
  std::size_t clones_of_saving(const Checkpoint& checkpoint, int refused_from = 100) const {
    const std::filesystem::path written = folder_ / ("written" + GetParam());
    const std::filesystem::path shared = folder_ / ("shared" + GetParam());
    save(file_sink(written), checkpoint, {.format = GetParam().substr(1)});
    int clones = 0;
    const SyscallFaults faults([&](const Syscall& call) {
      const bool is_refused = call.name == "clone" && ++clones >= refused_from;
      return Fault{.error = is_refused ? EXDEV : 0, .imitates_clone = true};
    });
    Progress last;
    save(shared, checkpoint, {.progress = [&](const Progress& progress) { last = progress; }});
    EXPECT_TRUE(same_bytes(read_file(shared), read_file(written)));
    EXPECT_EQ(last.done, last.total);
    return clones;
  }

  void SetUp() override { require_linux_calls(); }

  TempFolder folder_;
  std::filesystem::path source_ = folder_ / ("source" + GetParam());
};

TEST_P(SharedBlocks, UnchangedTensorsAreShared) { EXPECT_EQ(clones_of_saving(open(source_)), 3); }

TEST_P(SharedBlocks, AChangedTensorIsWritten) {
  EXPECT_EQ(clones_of_saving(open(source_).transpose("c", 0, 1)), 2);
}

TEST_P(SharedBlocks, TensorsThatMoveWithinTheirBlocksAreWritten) {
  EXPECT_EQ(clones_of_saving(open(source_).rename({{"d", std::string(40, 'd')}})), 0);
}

TEST_P(SharedBlocks, AfterARefusalTheRestIsWritten) {
  EXPECT_EQ(clones_of_saving(open(source_), 1), 1);
  EXPECT_EQ(clones_of_saving(open(source_), 2), 2);
}

INSTANTIATE_TEST_SUITE_P(Formats, SharedBlocks, ::testing::Values(".safetensors", ".gguf"));

TEST(SharedShards, OneIsFinishedBeforeTheNextBegins) {
  require_linux_calls();
  const TempFolder folder;
  std::vector<Stored> tensors;
  for (int i = 10; i < 30; ++i) {
    tensors.push_back(stored(noise(std::to_string(i), DType::F32, {i % 2 == 0 ? 100'000 : 8})));
  }
  const SaveOptions sharded{.max_shard_size = 400'100};
  save(folder / "source", open(to_bytes(file_of(tensors))), sharded);
  const Checkpoint source = open(folder / "source");
  std::vector<std::ptrdiff_t> descriptors;
  const SyscallFaults faults([&](const Syscall& call) {
    if (call.name == "clone") descriptors.push_back(open_descriptors());
    return Fault{.imitates_clone = true};
  });
  save(folder / "copy", source, sharded);
  ASSERT_EQ(descriptors.size(), 10);
  EXPECT_EQ(descriptors.back(), descriptors.front());
  expect_tensors(load(folder / "copy"), tensors);
}

}  // namespace shared_blocks_test
}  // namespace loadstone::test
