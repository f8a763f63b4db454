#include "io/system/system.h"
#include "loadstone/loadstone.h"
#include "support/model.h"
#include "support/syscall_faults.h"
#include "support/watch.h"

namespace loadstone::test {
namespace memory_test {

using enum DType;

class Memory : public ::testing::Test {
 protected:
  Memory() { reset_peak(); }
  void TearDown() override { EXPECT_EQ(memory().active + memory().mapped, 0); }

  /// A file of zeros that takes no room on the disk.
  Checkpoint open_sparse(const std::vector<Stored>& tensors) const {
    const auto path = write_file(folder_ / "sparse.safetensors", file_of(tensors));
    std::uintmax_t size = std::filesystem::file_size(path);
    for (const Stored& tensor : tensors) size += product(tensor.shape);
    std::filesystem::resize_file(path, size);
    return open(path);
  }

  TempFolder folder_;
};

TEST_F(Memory, CountsEachTensorUntilItsLastViewGoes) {
  Tensor small = Tensor::empty(F32, {25});
  Tensor large = Tensor::empty(U8, {3'000'001});
  EXPECT_EQ(memory(), (MemoryStats{3'000'101, 0, 3'000'101}));
  Tensor view = std::exchange(large, {}).slice({{0, 1}});
  EXPECT_EQ(memory().active, 3'000'101);
  view = {};
  EXPECT_EQ(memory(), (MemoryStats{100, 0, 3'000'101}));
  reset_peak();
  std::vector<float> borrowed(9);
  small = Tensor::wrap(borrowed, {9});
  EXPECT_EQ(memory(), (MemoryStats{0, 0, 100}));
}

TEST_F(Memory, CountsMappedTensorsApart) {
  const Checkpoint checkpoint = open_sparse({{"a", U8, {1000}}, {"b", U8, {30}}, {"c", U8, {4}}});
  EXPECT_EQ(memory(), MemoryStats{});
  TensorMap tensors = checkpoint.cast_tensor("c", F32).load({.io = IoMode::Map});
  EXPECT_EQ(memory(), (MemoryStats{16, 1030, 16}));
  tensors.erase("a");
  EXPECT_EQ(memory(), (MemoryStats{16, 30, 16}));
}

TEST_F(Memory, LoadedTensorsAreAlignedWhateverTheirNeighbours) {
  for (const std::int64_t size : {3, 300'001}) {
    const Checkpoint checkpoint = open_sparse({{"a", U8, {size}}, {"b", U8, {0}}, {"c", U8, {1}}});
    for (const auto& [name, tensor] : checkpoint.load()) {
      EXPECT_NE(tensor.data(), nullptr) << name;
      EXPECT_EQ(reinterpret_cast<std::uintptr_t>(tensor.data()) % 64, 0) << name;
    }
  }
}

TEST_F(Memory, ReturnsToTheSystemTensorByTensor) {
  constexpr std::int64_t kSize = 3'000'008;
  const std::vector<Stored> stored = noise_tensors(10, kSize);
  const auto path = write_file(folder_ / "model.safetensors", file_of(stored));
  for (const IoMode io : {IoMode::Read, IoMode::Map}) {
    SCOPED_TRACE(to_string(io));
    TensorMap tensors = load(path, {.io = io});
    expect_tensors(tensors, stored);
    const std::byte* begin = tensors["t0"].data();
    const std::size_t size = tensors["t9"].data() + kSize - begin;
    ASSERT_LT(size, 11 * kSize) << "the tensors should lie side by side";
    EXPECT_GE(resident_bytes(begin, size), 10 * kSize);

    for (const char* name : {"t0", "t1", "t2", "t4", "t5", "t6", "t7", "t9"}) tensors.erase(name);
    EXPECT_LE(resident_bytes(begin, size), 2 * (kSize + 4 * kMebibyte));
    tensors.erase("t8");
    EXPECT_LE(resident_bytes(begin, size), kSize + 4 * kMebibyte);
    EXPECT_TRUE(same_bytes(bytes_in(tensors["t3"]), stored[3].bytes));
    tensors.clear();
    EXPECT_EQ(resident_bytes(begin, size), 0);
  }
}

TEST_F(Memory, ALoadAboveTheLimitIsRefusedBeforeItSpendsAny) {
  const Checkpoint checkpoint = open_sparse({{"a", U8, {3000}}, {"b", U8, {2001}}});
  expect_error(ErrorCode::OutOfMemory, {"sparse.safetensors", "5,001", "5,000"},
               [&] { checkpoint.load({.memory_limit = 5000}); });
  expect_error(ErrorCode::OutOfMemory, {"\"a\"", "12,000", "5,000"},
               [&] { checkpoint.load("a", {.dtype = F32, .memory_limit = 5000}); });
  EXPECT_EQ(memory().peak, 0);
  EXPECT_EQ(checkpoint.load({.memory_limit = 5001}).size(), 2);
  EXPECT_EQ(checkpoint.load({.io = IoMode::Map, .memory_limit = 1}).size(), 2);
}

TEST_F(Memory, AStreamReadsAheadWithinTheLimit) {
  const Checkpoint checkpoint = open_sparse(
      {{"a", U8, {3000}}, {"b", U8, {3000}}, {"c", U8, {3000}}, {"too_large", U8, {5001}}});
  Stream<NamedTensor> stream = checkpoint.stream({.memory_limit = 5000});
  for (const char* name : {"a", "b", "c"}) EXPECT_EQ(stream.next()->name, name);
  EXPECT_LE(memory().peak, 5000);
  expect_error(ErrorCode::OutOfMemory, {"too_large", "5,001"}, [&] { stream.next(); });
}

TEST_F(Memory, ALoadLargerThanTheMachineIsRefusedButCanBeMapped) {
  if (!is_unix()) GTEST_SKIP() << "Windows counts a copy-on-write mapping as memory in use";
  const std::optional<std::uint64_t> available = io::system::available_memory();
  constexpr std::int64_t kSize = 200'000'000'000;
  if (!available || *available > kSize) GTEST_SKIP() << "the machine may have 200 GB to spare";
  const Checkpoint checkpoint = open_sparse({{"small", U8, {8}}, {"vast", U8, {kSize}}});
  try {
    checkpoint.load();
    ADD_FAILURE() << "it was loaded";
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::OutOfMemory);
    EXPECT_THAT(error.what(),
                ::testing::ContainsRegex("200,000,000,008 bytes.* [0-9,]+ are available"));
  }
  EXPECT_EQ(memory().peak, 0);

  const Tensor mapped = checkpoint.load("vast", {.io = IoMode::Map});
  EXPECT_EQ(memory().mapped, kSize);
  EXPECT_EQ(mapped.values<int>().back(), 0);
}

TEST_F(Memory, ThatTheSystemRefusesIsAnError) {
  const SyscallFaults faults("mmap", 1, {.error = ENOMEM});
  expect_error(ErrorCode::OutOfMemory, {"1,000,000"}, [] { Tensor::empty(U8, {1'000'000}); });
}

}  // namespace memory_test
}  // namespace loadstone::test
