// How much a delivery reads and holds, what it reports, how it ends early, and its threads.

#include <array>
#include <condition_variable>
#include <mutex>
#include <set>
#include <thread>

#include "loadstone/loadstone.h"
#include "support/model.h"
#include "support/watch.h"

namespace loadstone::test {
namespace delivery_test {

using enum DType;

static_assert(std::ranges::input_range<Stream<NamedTensor>>);

/// F32 zeros named `t0`, `t1`..., in a source that needs no memory for them.
struct Zeros {
  Zeros(int count, const Shape& shape)
      : source(make_source(count, shape)), checkpoint(open(source)) {
    source->reads = source->bytes_read = 0;
  }

  static std::shared_ptr<WatchedSource> make_source(int count, const Shape& shape) {
    std::vector<Stored> tensors(count);
    for (int i = 0; i < count; ++i) tensors[i] = {"t" + std::to_string(i), F32, shape};
    const std::string header = file_of(tensors);
    return std::make_shared<WatchedSource>(header, header.size() + count * product(shape) * 4);
  }

  std::shared_ptr<WatchedSource> source;
  Checkpoint checkpoint;
};

TEST(Reading, ViewsReadNothingAndSlicesLittleMoreThanTheyNeed) {
  const Zeros zeros(2, {256, 16384});
  const Checkpoint& whole = zeros.checkpoint;
  const std::vector<Checkpoint> views{
      whole,
      whole.slice("t0", {{100, 110}}),
      whole.slice("t0", {{0, 256, 16}}),
      whole.slice("t0", {{}, {2048, 4096}}),
      whole.slice("t0", {{}, Slice::at(5)}),
      whole.slice("t0", {{}, {0, 16384, 4096}}),
      whole.transpose("t0").slice("t0", {{64, 128}}),
      whole.cast(F16).slice("t0", {{3, 9}, {0, 100}}).cast(F32),
      whole.concat("t0", {"t1", "t0"}, 1).slice("t0", {{}, {16000, 17000}}),
  };
  EXPECT_EQ(zeros.source->reads, 0);
  for (const Checkpoint& view : views) {
    const Tensor tensor = view.load("t0");
    EXPECT_EQ(zeros.source->bytes_read.exchange(0), tensor.bytes()) << to_string(tensor.shape());
  }
}

TEST(Reading, NarrowGapsAreReadThroughRatherThanValueByValue) {
  const Zeros zeros(1, {1024, 1024});
  zeros.checkpoint.slice("t0", {{0, 512}, {0, 1024, 2}}).load();
  EXPECT_LE(zeros.source->bytes_read, 2 * kMebibyte);
  EXPECT_LT(zeros.source->reads, 64);
}

TEST(Streams, AreLazyAndReadABoundedAmountAhead) {
  const Zeros zeros(400, {kMebibyte});
  for (const unsigned threads : {1U, 64U}) {
    zeros.source->bytes_read = 0;
    reset_peak();
    {
      Stream<NamedTensor> tensors = zeros.checkpoint.stream({.threads = threads});
      EXPECT_EQ(zeros.source->bytes_read + memory().peak, 0);
      for (const NamedTensor& item : tensors) {
        if (item.name == "t19") break;
      }
      EXPECT_EQ(tensors.begin()->name, "t20");
    }
    EXPECT_LE(zeros.source->bytes_read, (21 * 4 + 64) * kMebibyte);
    EXPECT_LE(memory().peak, 64 * kMebibyte);
    EXPECT_EQ(memory().active, 0);
  }
}

TEST(Streams, OfChunksAreBoundedWhateverTheTensorsSize) {
  const Zeros zeros(1, {1 << 15, 1 << 15});
  for (const Checkpoint& view : {zeros.checkpoint, zeros.checkpoint.transpose("t0")}) {
    zeros.source->bytes_read = 0;
    Stream<Chunk> chunks = view.chunks({.threads = 2});
    EXPECT_EQ(zeros.source->bytes_read, 0);
    EXPECT_LE(chunks.next()->bytes.size(), 32 * kMebibyte);
    EXPECT_LE(zeros.source->bytes_read, 128 * kMebibyte);
  }
}

TEST(Streams, KeepTheOrderOfVeryManyTensors) {
  const std::vector<Stored> tensors = noise_tensors(9000, 8);
  const Checkpoint checkpoint = open(std::make_shared<WatchedSource>(file_of(tensors)));
  Stream<Chunk> chunks = checkpoint.chunks({.threads = 3});
  auto expected = tensors.begin();
  for (const auto& [name, tensor] : checkpoint.stream({.threads = 3})) {
    ASSERT_EQ(name, expected->name);
    ASSERT_EQ(bytes_in(tensor), expected->bytes);
    ASSERT_TRUE(std::ranges::equal(chunks.next()->bytes, to_bytes(expected++->bytes)));
  }
  EXPECT_TRUE(expected == tensors.end() && !chunks.next());
}

TEST(Streams, GiveEveryTensorBeforeOneOfAnUnknownDType) {
  const Checkpoint checkpoint =
      open(to_bytes(safetensors_file(R"({"a":{"dtype":"U8","shape":[1],"data_offsets":[0,1]},)"
                                     R"("b":{"dtype":"F3","shape":[8],"data_offsets":[1,4]},)"
                                     R"("c":{"dtype":"U8","shape":[1],"data_offsets":[4,5]}})",
                                     "abbbc")));
  const auto expect_one = [](auto stream) {
    EXPECT_TRUE(stream.next());
    expect_error(ErrorCode::Unsupported, {"\"b\"", "F3"}, [&] { stream.next(); });
    EXPECT_FALSE(stream.next()) << "after an error it is at its end";
  };
  expect_one(checkpoint.stream());
  expect_one(checkpoint.chunks());
  expect_error(ErrorCode::Unsupported, {"\"b\"", "F3"}, [&] { checkpoint.load(); });
  EXPECT_EQ(bytes_in(checkpoint.load("c")), "c");
}

/// Counts the threads that have called `enter` and not yet ended.
class ThreadCount {
 public:
  static void enter() { thread_local const ThreadCount counted; }
  static inline std::atomic<int> alive = 0;

 private:
  ThreadCount() { ++alive; }
  ~ThreadCount() { --alive; }
};

struct Way {
  const char* name;
  void (*deliver)(const Checkpoint&, const LoadOptions&);
};

constexpr std::array<Way, 4> kWays{{
    {"load", [](const Checkpoint& from, const LoadOptions& how) { from.load(how); }},
    {"stream",
     [](const Checkpoint& from, const LoadOptions& how) {
       std::ranges::for_each(from.stream(how), [](const NamedTensor&) {});
     }},
    {"chunks",
     [](const Checkpoint& from, const LoadOptions& how) {
       std::ranges::for_each(from.chunks(how), [](const Chunk&) {});
     }},
    {"load_into",
     [](const Checkpoint& from, const LoadOptions& how) {
       TensorMap into;
       for (const TensorInfo& info : from.infos()) {
         into[info.name] = Tensor::empty(info.dtype, info.shape);
       }
       from.load_into(into, how);
     }},
}};

struct CallersOwn {};

/// 24 MiB, delivered one way with so many threads. However that ends, nothing may be left behind.
class Deliveries : public ::testing::TestWithParam<std::tuple<Way, unsigned>> {
 protected:
  static constexpr std::uint64_t kTotal = 24 * kMebibyte;

  void deliver(LoadOptions options) { deliver(zeros_.checkpoint, std::move(options)); }

  void deliver(const Checkpoint& checkpoint, LoadOptions options) {
    zeros_.source->before_read = [this](std::uint64_t offset) {
      if (std::this_thread::get_id() != caller_) ThreadCount::enter();
      if (before_read_) before_read_(offset);
    };
    options.threads = threads();
    std::get<Way>(GetParam()).deliver(checkpoint, options);
  }

  void TearDown() override {
    EXPECT_EQ(ThreadCount::alive, 0);
    EXPECT_EQ(memory().active + memory().mapped, 0);
  }

  static unsigned threads() { return std::get<unsigned>(GetParam()); }

  const std::thread::id caller_ = std::this_thread::get_id();
  Zeros zeros_{3, {2 * kMebibyte}};
  std::function<void(std::uint64_t)> before_read_;
};

INSTANTIATE_TEST_SUITE_P(, Deliveries,
                         ::testing::Combine(::testing::ValuesIn(kWays),
                                            ::testing::Values(1U, 2U, 64U)),
                         [](const auto& each) {
                           return std::string(std::get<Way>(each.param).name) + "_" +
                                  std::to_string(std::get<unsigned>(each.param));
                         });

TEST_P(Deliveries, ReportProgressInOrderOnTheCallingThread) {
  const TempFolder folder;
  const Checkpoint& zeros = zeros_.checkpoint;
  const Checkpoint file = open(write_file(folder / "m", file_of(noise_tensors(2, 800))));
  const std::vector<std::pair<Checkpoint, std::uint64_t>> cases{
      {zeros.cast(F16), kTotal / 2}, {zeros.filter("none"), 0}, {file, 1600}};
  for (const auto& each : cases) {
    const std::uint64_t total = each.second;
    std::vector<std::uint64_t> done;
    deliver(each.first, {.io = IoMode::Map, .progress = [&](const Progress& progress) {
                           EXPECT_EQ(std::this_thread::get_id(), caller_);
                           EXPECT_EQ(progress.total, total);
                           done.push_back(progress.done);
                         }});
    ASSERT_FALSE(done.empty());
    EXPECT_TRUE(std::ranges::is_sorted(done));
    EXPECT_EQ(done.back(), total);
    if (threads() == 1) {
      EXPECT_GT(done.size(), total / (4 * kMebibyte));
    }
  }
}

TEST_P(Deliveries, StopOnRequest) {
  std::stop_source stop;
  before_read_ = [&](std::uint64_t) { stop.request_stop(); };
  expect_error(ErrorCode::Cancelled, {}, [&] { deliver({.stop = stop.get_token()}); });
  if (threads() == 1) {
    EXPECT_LE(zeros_.source->bytes_read, 4 * kMebibyte);
  }
  zeros_.source->reads = 0;
  expect_error(ErrorCode::Cancelled, {}, [&] { deliver({.stop = stop.get_token()}); });
  EXPECT_EQ(zeros_.source->reads, 0);
}

TEST_P(Deliveries, StopWhenProgressThrows) {
  const auto give_up = [](const Progress& progress) {
    if (progress.done > 0) throw CallersOwn{};
  };
  EXPECT_THROW(deliver({.progress = give_up}), CallersOwn);
}

TEST_P(Deliveries, PassOnASourcesErrorAndCanBeTriedAgain) {
  before_read_ = [](std::uint64_t offset) {
    if (offset > kTotal / 2) throw CallersOwn{};
  };
  EXPECT_THROW(deliver({}), CallersOwn);
  before_read_ = nullptr;
  zeros_.source->bytes_read = 0;
  deliver({});
  EXPECT_EQ(zeros_.source->bytes_read, kTotal);
}

TEST(Threads, ShareOneLargeTensor) {
  const Zeros zeros(1, {4 * kMebibyte});
  std::mutex mutex;
  std::condition_variable arrived;
  std::set<std::thread::id> readers;
  zeros.source->before_read = [&](std::uint64_t) {
    std::unique_lock lock(mutex);
    readers.insert(std::this_thread::get_id());
    arrived.notify_all();
    arrived.wait_for(lock, std::chrono::seconds(10), [&] { return readers.size() >= 4; });
  };
  zeros.checkpoint.load({.threads = 4});
  EXPECT_EQ(readers.size(), 4);
}

TEST(Threads, ShareACheckpoint) {
  const TempFolder folder;
  std::vector<Stored> tensors = noise_tensors(4, 600'000);
  tensors.push_back({"large", F32, {1}, raw<float>({1e6F})});
  const Checkpoint checkpoint = open(write_file(folder / "m", file_of(tensors)));
  {
    std::vector<std::jthread> users;
    for (const IoMode io : {IoMode::Auto, IoMode::Read, IoMode::Direct, IoMode::Map}) {
      users.emplace_back([&, io] {
        for (int round = 0; round < 5; ++round) {
          expect_tensors(checkpoint.load({.io = io, .threads = 2}), tensors);
          EXPECT_EQ(std::ranges::distance(checkpoint.cast(F16).stream({.io = io})), 5);
          EXPECT_EQ(checkpoint.warnings().size(), 1);
        }
      });
    }
  }
  EXPECT_EQ(memory().active + memory().mapped, 0);
}

TEST(Threads, FreeTheTensorsOfOneLoadAtOnce) {
  const std::vector<Stored> stored = noise_tensors(8, 600'000);
  TensorMap tensors = load(to_bytes(file_of(stored)));
  {
    std::vector<std::jthread> owners;
    owners.reserve(stored.size());
    for (const Stored& each : stored) {
      owners.emplace_back([&each, tensor = std::move(tensors[each.name])] {
        EXPECT_TRUE(same_bytes(bytes_in(tensor), each.bytes));
      });
    }
  }
  EXPECT_EQ(memory().active, 0);
}

/// Whether the expectations of `child` hold in a forked process.
bool holds_after_fork(const std::function<void()>& child) {
  return status_in_fork([&] {
           EXPECT_NO_THROW(child());
           return ::testing::Test::HasFailure() ? 1 : 0;
         }) == 0;
}

TEST(Fork, LeavesAStreamToTheParentAndTheCheckpointToBoth) {
#if defined(__SANITIZE_THREAD__) || defined(__SANITIZE_ADDRESS__)
  GTEST_SKIP() << "a sanitizer's own locks may be held by another thread at the fork";
#endif
  if (is_emulated())
    GTEST_SKIP() << "qemu cannot start threads in the fork of a process that has some";
  const TempFolder folder;
  const std::vector<Stored> tensors = noise_tensors(8, 3 * kMebibyte);
  const Checkpoint checkpoint = open(write_file(folder / "m", file_of(tensors)));
  for (const IoMode io : {IoMode::Read, IoMode::Direct}) {
    Stream<NamedTensor> stream = checkpoint.stream({.io = io, .threads = 4});
    TensorMap loaded{{"t0", stream.next()->tensor}};
    EXPECT_TRUE(holds_after_fork([&] {
      EXPECT_TRUE(same_bytes(bytes_in(loaded["t0"]), tensors[0].bytes));
      expect_error(ErrorCode::InvalidArgument, {"fork"}, [&] {
        while (stream.next()) continue;
      });
      expect_tensors(checkpoint.load({.io = io, .threads = 4}), tensors);
    }));
    for (const auto& [name, tensor] : stream) loaded[name] = tensor;
    expect_tensors(loaded, tensors);
  }
}

TEST(Fork, LetsAStreamWithoutThreadsGoOn) {
  // The second group of tensors wants bytes that the first has fetched already.
  const TempFolder folder;
  const std::vector<Stored> tensors = noise_tensors(2, 800);
  const Checkpoint file = open(write_file(folder / "m", file_of(tensors)));
  const Checkpoint twice = open({file, file.rename({{"t", "again"}})});
  Stream<NamedTensor> stream = twice.stream({.threads = 1, .memory_limit = 1600});
  stream.next();
  stream.next();
  EXPECT_TRUE(holds_after_fork(
      [&] { EXPECT_TRUE(same_bytes(bytes_in(stream.next()->tensor), tensors[0].bytes)); }));
}

}  // namespace delivery_test
}  // namespace loadstone::test
