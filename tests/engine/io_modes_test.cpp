// That each io mode does what it says, and what becomes of a load when the file or the system
// fails.

#include <array>
#include <cerrno>
#include <chrono>

#include "io/folder.h"
#include "loadstone/loadstone.h"
#include "support/model.h"
#include "support/syscall_faults.h"
#include "support/system.h"
#include "support/watch.h"

namespace loadstone::test {
namespace io_modes_test {

namespace fs = std::filesystem;
using enum DType;

constexpr std::array kModes{IoMode::Auto, IoMode::Read, IoMode::Direct, IoMode::Map};

class IoModes : public ::testing::Test {
 protected:
  IoModes() { store(noise_tensors(3, 700'008)); }

  void store(std::vector<Stored> tensors, std::size_t skew = 0) {
    tensors_ = std::move(tensors);
    write_file(path_, file_of(tensors_, skew));
  }

  /// Loads and checks the tensors.
  std::size_t direct_reads_of(const Checkpoint& checkpoint, IoMode io) const {
    std::size_t count = 0;
    const SyscallFaults watch([&](const Syscall& call) {
      count += is_direct_read(call) ? 1 : 0;
      return Fault{};
    });
    expect_tensors(checkpoint.load({.io = io}), tensors_);
    return count;
  }

  TempFolder folder_;
  fs::path path_ = folder_ / "model.safetensors";
  std::vector<Stored> tensors_;
};

TEST_F(IoModes, MapReadsNothing) {
  const Checkpoint checkpoint = open(path_);
  const SyscallFaults watch;
  const TensorMap all = checkpoint.load({.io = IoMode::Map});
  const Tensor rows = checkpoint.slice("t1", {{10, 20}}).load("t1", {.io = IoMode::Map});
  const Tensor streamed = checkpoint.stream({.io = IoMode::Map}).next()->tensor;
  EXPECT_EQ(watch.calls("pread").size(), 0);
  EXPECT_EQ(memory().mapped, 4 * 700'008 + 80);
  EXPECT_EQ(memory().active, 0);
  expect_tensors(all, tensors_);
  EXPECT_EQ(bytes_in(rows), tensors_[1].bytes.substr(80, 80));
  EXPECT_TRUE(same_bytes(bytes_in(streamed), tensors_[0].bytes));
}

TEST_F(IoModes, PageAlignedTensorsHavePagesOfTheirOwn) {
  const std::size_t page = io::system::page_size();
  for (const std::size_t bytes : {8, 700'008}) {
    store(noise_tensors(3, bytes));
    for (const IoMode io : kModes) {
      const TensorMap tensors = load(path_, {.io = io, .page_aligned = true});
      for (const auto& [name, tensor] : tensors) {
        EXPECT_EQ(reinterpret_cast<std::uintptr_t>(tensor.data()) % page, 0);
        std::fill_n(tensor.data() + bytes, page - bytes % page, std::byte{1});
      }
      expect_tensors(tensors, tensors_);
    }
  }
}

TEST_F(IoModes, MapReadsWhatIsMisaligned) {
  store({stored(noise("wide", F32, {5})), stored(noise("narrow", F16, {3}))}, 2);
  const TensorMap tensors = load(path_, {.io = IoMode::Map});
  expect_tensors(tensors, tensors_);
  EXPECT_EQ(memory().mapped, 6);
  EXPECT_EQ(tensors.at("wide").span<float>().size(), 5);
}

TEST_F(IoModes, MapReadsWhereTheFileCannotBeMapped) {
  const SyscallFaults faults([](const Syscall& call) {
    return Fault{.error = call.name == "mmap" && call.fd >= 0 ? ENODEV : 0};
  });
  const TensorMap tensors = load(path_, {.io = IoMode::Map});
  expect_tensors(tensors, tensors_);
  EXPECT_EQ(memory().mapped, 0);
}

TEST_F(IoModes, DirectLeavesTheCacheColdAndReadWarmsIt) {
  const Checkpoint checkpoint = open(path_);
  if (!can_read_directly(path_) || !evict(path_))
    GTEST_SKIP() << "TMPDIR has no way around its page cache";
  EXPECT_GT(direct_reads_of(checkpoint, IoMode::Direct), 0);
  EXPECT_EQ(cached_bytes(path_), 0);
  EXPECT_EQ(direct_reads_of(checkpoint, IoMode::Read), 0);
  EXPECT_GT(cached_bytes(path_), 2'000'000);
}

TEST_F(IoModes, DirectReadsLandAtAnyOffsetOfFileAndMemory) {
  for (const std::size_t skew : {0, 3}) {
    for (const std::size_t bytes : {(4 << 20) + 8, (4 << 20) + 4104, 1 << 20, 600'008}) {
      store(noise_tensors(3, bytes), skew);
      expect_tensors(load(path_, {.io = IoMode::Direct, .threads = 3}), tensors_);
    }
  }
}

TEST_F(IoModes, AForkedChildHasWhatWasReadDirectly) {
  const TensorMap loaded = load(path_, {.io = IoMode::Direct});
  const Tensor streamed = open(path_).stream({.io = IoMode::Direct}).next()->tensor;
  const auto is_whole = [&] {
    return bytes_in(loaded.at("t1")) == tensors_[1].bytes &&
           bytes_in(streamed) == tensors_[0].bytes;
  };
  EXPECT_EQ(status_in_fork([&] { return is_whole() ? 0 : 1; }), 0);
}

TEST_F(IoModes, DirectFallsBackWhenItsReadsAreRefused) {
  if (!can_read_directly(path_)) GTEST_SKIP() << "TMPDIR has no direct reads to refuse";
  for (const Fault fault : {Fault{.error = EINVAL}, {.error = EFAULT}, {.most_bytes = 1000}}) {
    int refused = 0;
    const SyscallFaults faults([&](const Syscall& call) {
      if (!is_direct_read(call)) return Fault{};
      ++refused;
      return fault;
    });
    expect_tensors(load(path_, {.io = IoMode::Direct, .threads = 1}), tensors_);
    EXPECT_EQ(refused, 1) << "it should not try again";
  }
}

TEST_F(IoModes, ShortAndInterruptedReadsGoOn) {
  for (const IoMode io : {IoMode::Read, IoMode::Direct}) {
    for (const std::size_t most : {4096 * 3, 10'001}) {
      int calls = 0;
      const SyscallFaults faults([&](const Syscall& call) {
        return call.name != "pread" ? Fault{} : Fault{++calls % 3 == 0 ? EINTR : 0, most};
      });
      expect_tensors(load(path_, {.io = io, .threads = 2}), tensors_);
      EXPECT_GT(calls, 200);
    }
  }
}

TEST_F(IoModes, AFailedReadGivesTheFileAndTheSystemsCode) {
  const Checkpoint checkpoint = open(path_);
  const std::ptrdiff_t descriptors = open_descriptors();
  const SyscallFaults faults([](const Syscall& call) {
    return Fault{.error = call.name == "pread" && call.offset > 1'000'000 ? EIO : 0};
  });
  for (const IoMode io : {IoMode::Read, IoMode::Direct}) {
    try {
      checkpoint.load({.io = io, .threads = 4});
      ADD_FAILURE() << "it was loaded";
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::Io);
      EXPECT_EQ(error.system_code(), EIO);
      EXPECT_THAT(error.what(), ::testing::HasSubstr(path_.string()));
    }
  }
  EXPECT_EQ(open_descriptors(), descriptors);
  EXPECT_EQ(memory().active, 0);
}

TEST_F(IoModes, ManySmallTensorsShareTheirReads) {
  store(noise_tensors(5000, 40));
  const Checkpoint checkpoint = open(path_);
  for (const IoMode io : {IoMode::Read, IoMode::Direct}) {
    const SyscallFaults watch;
    expect_tensors(checkpoint.load({.io = io}), tensors_);
    EXPECT_LT(watch.calls("pread").size(), 50);
  }
}

TEST_F(IoModes, WritingToATensorChangesNothingElse) {
  const std::vector<std::byte> bytes = to_bytes(read_file(path_));
  const Checkpoint file = open(path_);
  for (const Checkpoint& checkpoint : {file, open(bytes), open(file.load())}) {
    const Checkpoint twice =
        open({checkpoint.select({"t1"}), checkpoint.select({"t1"}).rename({{"t1", "twin"}})});
    for (const IoMode io : kModes) {
      const TensorMap tensors = twice.load({.io = io});
      std::ranges::fill(tensors.at("t1").span<std::uint64_t>(), 0);
      EXPECT_TRUE(same_bytes(bytes_in(tensors.at("twin")), tensors_[1].bytes));
      expect_tensors(checkpoint.load({.io = io}), tensors_);
    }
  }
  EXPECT_TRUE(same_bytes(read_file(path_), file_of(tensors_)));
}

TEST_F(IoModes, TensorsOutliveTheirCheckpointAndItsDescriptor) {
  const std::ptrdiff_t descriptors = open_descriptors();
  const TensorMap mapped = load(path_, {.io = IoMode::Map});
  const TensorMap read = load(path_, {.io = IoMode::Read});
  const TensorMap direct = load(path_, {.io = IoMode::Direct});
  EXPECT_EQ(open_descriptors(), descriptors);
  expect_tensors(mapped, tensors_);
  fs::resize_file(path_, 0);
  expect_tensors(read, tensors_);
  expect_tensors(direct, tensors_);
}

TEST_F(IoModes, AFileThatWasCutOrWrittenToIsAnError) {
  const auto expect_refused = [&](const Checkpoint& checkpoint, const std::string& fault) {
    for (const IoMode io : kModes) {
      const std::vector<std::string> parts{text_of(path_), fault};
      expect_error(ErrorCode::FileChanged, parts, [&] { checkpoint.load({.io = io}); });
      expect_error(ErrorCode::FileChanged, parts, [&] { checkpoint.stream({.io = io}).next(); });
      expect_error(ErrorCode::FileChanged, parts, [&] { checkpoint.chunks({.io = io}).next(); });
    }
  };
  // Dated back, because a write within the clock's tick would leave the time as it is.
  fs::last_write_time(path_, fs::last_write_time(path_) - std::chrono::hours(1));
  const Checkpoint checkpoint = open(path_);
  std::fstream(path_, std::ios::in | std::ios::out).seekp(5000).put('x');
  expect_refused(checkpoint, "modified");
  fs::resize_file(path_, 1'000'000);
  expect_refused(checkpoint, "truncated");
}

TEST_F(IoModes, AFileCutInTheMiddleOfALoadIsAnError) {
  for (const IoMode io : {IoMode::Read, IoMode::Direct}) {
    store(tensors_);
    const Checkpoint checkpoint = open(path_);
    const SyscallFaults cut([&](const Syscall& call) {
      if (call.name == "pread" && call.offset > 500'000) fs::resize_file(path_, 600'000);
      return Fault{};
    });
    expect_error(ErrorCode::FileChanged, {"truncated", "600,000"},
                 [&] { checkpoint.load({.io = io, .threads = 2}); });
  }
}

TEST_F(IoModes, AFileThatWasReplacedOrRemovedStillGivesItsOldBytes) {
  const Checkpoint checkpoint = open(path_);
  io::move_file(write_file(folder_ / "new", std::string(fs::file_size(path_), 'x')), path_, true);
  for (const IoMode io : kModes) expect_tensors(checkpoint.load({.io = io}), tensors_);
  fs::remove(path_);
  for (const IoMode io : kModes) expect_tensors(checkpoint.load({.io = io}), tensors_);
}

}  // namespace io_modes_test
}  // namespace loadstone::test
