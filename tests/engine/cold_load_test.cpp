// Which way `IoMode::Auto` takes for a file that the page cache lacks.

#include <cerrno>
#include <vector>

#include "io/file.h"
#include "io/load_marks.h"
#include "loadstone/loadstone.h"
#include "support/model.h"
#include "support/system.h"
#include "support/watch.h"

namespace loadstone::test {
namespace cold_load_test {

constexpr std::int64_t kTensorBytes = 8 * kMebibyte;
constexpr std::int64_t kAllBytes = 6 * kTensorBytes;

class ColdLoad : public ::testing::Test {
 protected:
  void SetUp() override {
    if (is_emulated()) GTEST_SKIP() << "an emulator does not say what the page cache holds";
    // Opened before it leaves the cache, or reading its header would set off read-ahead.
    checkpoint_ = open(write_file(path_, file_of(tensors())));
    if (!can_read_directly(path_) || !evict(path_))
      GTEST_SKIP() << "TMPDIR has no way around its page cache";
  }
  void TearDown() override { imitated_bottleneck = Bottleneck::None; }

  static const std::vector<Stored>& tensors() {
    static const std::vector<Stored> all = noise_tensors(6, kTensorBytes);
    return all;
  }

  /// The bytes that `work` reads around the page cache. The calls in `refused` fail.
  template <class Work>
  static std::int64_t direct_bytes_of(Work work, std::vector<std::string_view> refused = {}) {
    std::int64_t bytes = 0;
    const SyscallFaults watch([&](const Syscall& call) {
      if (is_direct_read(call)) bytes += static_cast<std::int64_t>(call.size);
      return Fault{.error = std::ranges::count(refused, call.name) != 0 ? EOPNOTSUPP : 0};
    });
    work();
    return bytes;
  }

  std::int64_t direct_bytes_of_load(LoadOptions options = {},
                                    std::vector<std::string_view> refused = {}) const {
    options.threads = 2;
    return direct_bytes_of([&] { expect_tensors(checkpoint_.load(options), tensors()); },
                           std::move(refused));
  }

  TempFolder folder_;
  std::filesystem::path path_ = folder_ / "model.safetensors";
  Checkpoint checkpoint_ = open(TensorMap{});
};

TEST_F(ColdLoad, ASlowDiskFillsTheCache) {
  imitated_bottleneck = Bottleneck::Disk;
  EXPECT_EQ(direct_bytes_of_load(), 0);
  EXPECT_GT(cached_bytes(path_), kAllBytes / 2);
}

TEST_F(ColdLoad, AFastDiskIsReadAroundTheCacheUnlessReadIsAskedFor) {
  imitated_bottleneck = Bottleneck::Processor;
  EXPECT_GT(direct_bytes_of_load(), kAllBytes / 2);
  ASSERT_TRUE(evict(path_));
  EXPECT_EQ(direct_bytes_of_load({.io = IoMode::Read}), 0);
  EXPECT_EQ(direct_bytes_of_load(), 0) << "it is cached now";
}

TEST_F(ColdLoad, SoAreStreamsAndSmallShards) {
  imitated_bottleneck = Bottleneck::Processor;
  const std::filesystem::path shards = folder_ / "shards";
  const auto convert = [&] {
    save(shards, checkpoint_, {.max_shard_size = kTensorBytes, .threads = 2});
  };
  // A file system that shares blocks would need no read.
  EXPECT_GT(direct_bytes_of(convert, {"clone"}), kAllBytes / 2);
  const Checkpoint sharded = open(shards);
  for (const auto& file : std::filesystem::directory_iterator(shards)) evict(file);
  EXPECT_GT(direct_bytes_of([&] { expect_tensors(sharded.load({.threads = 2}), tensors()); }), 0);
}

TEST_F(ColdLoad, TheCachedHalfOfAFileComesFromTheCache) {
  imitated_bottleneck = Bottleneck::Processor;
  read_file(path_);
  ASSERT_TRUE(evict(path_, kAllBytes / 2));
  EXPECT_LT(direct_bytes_of_load(), kAllBytes / 2);
}

TEST_F(ColdLoad, SoDoesWhatAnotherHasCachedSinceTheLoadBegan) {
  imitated_bottleneck = Bottleneck::Processor;
  bool has_begun = false;
  const auto cache_at_first = [&](const Progress&) {
    if (!std::exchange(has_begun, true)) read_file(path_);
  };
  EXPECT_EQ(direct_bytes_of_load({.progress = cache_at_first}), 0);
}

TEST_F(ColdLoad, AFileThatAnotherIsLoadingGoesThroughTheCache) {
  imitated_bottleneck = Bottleneck::Processor;
  {
    // With room for one tensor at a time, the stream has begun and is far from its end.
    Stream<NamedTensor> other =
        checkpoint_.stream({.io = IoMode::Read, .memory_limit = kTensorBytes});
    other.next();
    EXPECT_EQ(direct_bytes_of_load(), 0);
  }
  ASSERT_TRUE(evict(path_));
  const io::LoadMarks unrelated;
  unrelated.mark(io::File(write_file(folder_ / "other", "x")));
  EXPECT_GT(direct_bytes_of_load(), 0);
}

TEST_F(ColdLoad, WhatTheCacheHasNoRoomForIsReadAroundItOnAnyDisk) {
  imitated_bottleneck = Bottleneck::Disk;
  EXPECT_GT(direct_bytes_of_load({.memory_limit = kAllBytes * 5 / 4}), kAllBytes / 2);
}

TEST_F(ColdLoad, WhereTheSystemDoesNotSayWhatIsCachedAllGoesThroughTheCache) {
  imitated_bottleneck = Bottleneck::Processor;
  EXPECT_EQ(direct_bytes_of_load({}, {"mincore", "preadv2"}), 0);
  ASSERT_TRUE(evict(path_));
  EXPECT_GT(direct_bytes_of_load({}, {"preadv2"}), 0) << "as on an overlay or FUSE";
}

TEST_F(ColdLoad, ASmallLoadAsksNothing) {
  const SyscallFaults watch;
  checkpoint_.load("t5");
  EXPECT_EQ(watch.calls("open").size() + watch.calls("mincore").size(), 0);
}

}  // namespace cold_load_test
}  // namespace loadstone::test
