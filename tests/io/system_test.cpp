// What every system must do behind the seam, seen through the classes that the library uses.

#include "io/system/system.h"

#include <atomic>
#include <thread>

#include "core/align.h"
#include "io/command.h"
#include "io/environment.h"
#include "io/file.h"
#include "io/file_sink.h"
#include "io/folder.h"
#include "io/folder_lock.h"
#include "io/pages.h"
#include "io/reader.h"
#include "support/files.h"

namespace loadstone::test {
namespace system_test {

using namespace std::chrono_literals;
using enum ErrorCode;
using Names = std::vector<std::string>;
namespace system = io::system;

std::string numbered_bytes(std::size_t size) {
  std::string bytes(size, '\0');
  for (std::size_t i = 0; i < size; ++i) bytes[i] = static_cast<char>(i % 251);
  return bytes;
}

std::string content_of(const io::File& file, std::uint64_t offset = 0) {
  std::string text(file.size() - offset, '\0');
  file.read(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

void publish(const Path& path, std::string_view bytes, std::uint64_t offset = 0) {
  io::FileSink sink(path, {});
  if (offset == 0) sink.reserve(bytes.size());
  sink.write(offset, std::as_bytes(std::span(bytes)));
  sink.commit();
}

class System : public ::testing::Test {
 protected:
  Names files() const { return io::list_folder(folder_).files; }

  TempFolder temporary_;
  Path folder_ = temporary_.path();
  Path path_ = folder_ / "weights";
};

TEST_F(System, BytesComeBackAsTheyWereWritten) {
  const std::string bytes = "\n\r\n\x1A" + numbered_bytes(100'000);
  publish(path_, bytes);
  EXPECT_EQ(read_file(path_.to_standard()), bytes);
  EXPECT_EQ(content_of(io::File(path_), 7), bytes.substr(7));
  EXPECT_EQ(files(), Names{"weights"});
}

TEST_F(System, OffsetsPassFourGibibytes) {
  constexpr std::uint64_t kFar = (std::uint64_t{4} << 30U) + 64 * kKiB;
  publish(path_, "far", kFar);
  const io::File file(path_);
  EXPECT_EQ(content_of(file, kFar), "far");
  io::Descriptor spare;
  const io::Pages pages = io::Pages::map(file.descriptor(spare), kFar, 3);
  ASSERT_NE(pages.data(), nullptr);
  EXPECT_EQ(pages.data()[2], std::byte{'r'});
}

TEST_F(System, ThreadsReadThroughOneDescriptor) {
  const std::string bytes = numbered_bytes(300'000);
  publish(path_, bytes);
  const io::File file(path_);
  std::atomic<int> wrong = 0;
  std::vector<std::thread> threads(4);
  for (std::size_t first = 0; first < threads.size(); ++first) {
    threads[first] = std::thread([&, first] {
      for (std::size_t at = first; at < bytes.size(); at += 9973)
        wrong += content_of(file, at) != bytes.substr(at) ? 1 : 0;
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(wrong, 0);
}

TEST_F(System, DirectReadsGiveTheBytesAtAnyOffset) {
  const std::string bytes = numbered_bytes(3 * kMiB + 5);
  publish(path_, bytes);
  const io::File file(path_);
  io::DiskFiles disk_files;
  disk_files.direct.insert(&file);
  io::Reader reader(disk_files, kMiB);
  const io::Pages pages = io::Pages::allocate_for_device(bytes.size() + 64);
  for (const std::size_t offset : {0, 3, 4096, 3 * 1024 * 1024}) {
    const std::span out(pages.data() + 64, bytes.size() - offset);
    const std::string_view got(reinterpret_cast<char*>(out.data()), out.size());
    reader.read_in_place(file, offset, out);
    EXPECT_TRUE(got == bytes.substr(offset)) << offset;
    std::ranges::fill(out, std::byte{0});
    reader.read(file, offset, out);
    EXPECT_TRUE(got == bytes.substr(offset)) << offset;
  }
}

TEST_F(System, NamesMayBeInAnyScriptAndPathsLong) {
  Path deep = folder_ / "modèle 模型 🦙";
  for (int level = 0; level < 6; ++level) deep = deep / std::string(60, 'd');
  std::vector<Path> made;
  io::make_folders(deep, made);
  EXPECT_EQ(made.size(), 7);
  publish(deep / "веса", "old");
  publish(deep / "../" / deep.filename() / "веса", "new");
  EXPECT_EQ(content_of(io::File(deep / "веса")), "new");
  EXPECT_EQ(io::list_folder(deep).files, Names{"веса"});
  EXPECT_EQ(io::list_folder(folder_).folders, Names{"modèle 模型 🦙"});
  EXPECT_TRUE(std::filesystem::exists(temporary_.path() / u8"modèle 模型 🦙"));
  io::discard_tree(made.front());
  EXPECT_FALSE(io::entry_exists(made.front()));
}

TEST_F(System, AFileThatIsOpenAndMappedCanBeReplaced) {
  publish(path_, "old");
  {
    const io::File old(path_);
    io::Descriptor spare;
    const io::Pages pages = io::Pages::map(old.descriptor(spare), 0, 3);
    ASSERT_NE(pages.data(), nullptr);
    publish(path_, "newer");
    EXPECT_EQ(content_of(io::File(path_)), "newer");
    EXPECT_EQ(content_of(old), "old");
    EXPECT_EQ(pages.data()[0], std::byte{'o'});
    EXPECT_FALSE(old.is_at_its_path());
  }
  EXPECT_EQ(files(), Names{"weights"});
}

TEST_F(System, AReadOnlyFileCanBeReplacedAndRemoved) {
  for (const char* bytes : {"old", "new"}) {
    publish(path_, bytes);
    system::set_writable(path_, false);
    EXPECT_FALSE(system::set_writable(path_, false));
  }
  EXPECT_EQ(content_of(io::File(path_)), "new");
  io::remove_file(path_);
  EXPECT_EQ(files(), Names{});
}

TEST_F(System, ASinkThatIsNotCommittedLeavesTheOldFileAlone) {
  publish(path_, "old");
  io::FileSink(path_, {}).write(0, to_bytes("new"));
  EXPECT_EQ(content_of(io::File(path_)), "old");
  EXPECT_EQ(files(), Names{"weights"});
}

TEST_F(System, AMoveThatMayNotOverwriteDoesNot) {
  publish(path_, "mine");
  publish(folder_ / "other", "other");
  expect_error(FileExists, {"weights"}, [&] { io::move_file(folder_ / "other", path_, false); });
  io::move_file(folder_ / "other", folder_ / "third", false);
  EXPECT_EQ(files(), (Names{"third", "weights"}));
  EXPECT_EQ(content_of(io::File(path_)), "mine");
}

TEST_F(System, FaultsHaveTheSameCodesEverywhere) {
  publish(path_, "bytes");
  for (const Path& absent : {folder_ / "absent", folder_ / "absent/inside", path_ / "inside"})
    expect_error(FileNotFound, {absent, "cannot open"}, [&] { io::File{absent}; });
  expect_error(FileNotFound, {"cannot list"}, [&] { io::list_folder(folder_ / "absent"); });
  expect_error(Io, {"not a regular file"}, [&] { io::File{folder_}; });
  expect_error(Io, {"Is a directory"}, [&] { publish(folder_, ""); });
  expect_error(Io, {"not a regular file"}, [] { publish(is_unix() ? "/dev/null" : "NUL", ""); });
  expect_error(Io, {"are free"}, [&] { io::require_writable(folder_ / "new", 1ULL << 60U); });
}

TEST_F(System, AChangeToAnOpenFileIsNoticed) {
  publish(path_, "bytes");
  const io::File file(path_);
  EXPECT_FALSE(io::is_older_than(*system::status_of(path_), 10min));
  EXPECT_TRUE(io::is_older_than(*system::status_of(path_), -10min));
  io::Descriptor(path_, system::OpenFor::Writing).write("it", 5, to_bytes("more"));
  io::Descriptor spare;
  expect_error(FileChanged, {"modified"}, [&] { file.check_unchanged(file.descriptor(spare)); });
}

TEST_F(System, ALockKeepsOthersOutUntilItIsLetGo) {
  {
    const io::Descriptor on_folder = io::lock_folder(folder_);
    const std::optional<io::Descriptor> on_file = io::try_lock_file(path_);
    ASSERT_TRUE(on_folder && on_file && *on_file);
    EXPECT_FALSE(io::lock_folder(folder_ / ".", 0ms));
    EXPECT_FALSE(io::is_abandoned(folder_));
    EXPECT_FALSE(io::try_lock_file(path_));
    publish(folder_ / "other", "a lock is in no writer's way");
  }
  EXPECT_TRUE(io::lock_folder(folder_, 0ms));
  EXPECT_TRUE(io::try_lock_file(path_));
  EXPECT_EQ(io::is_abandoned(folder_), system::is_on_local_file_system(folder_));
}

TEST_F(System, AMappingIsPrivateAndOutlivesItsFileAndItsOtherParts) {
  const std::size_t unit = system::mapping_granularity();
  const std::string bytes = numbered_bytes(3 * unit + 1);
  publish(path_, bytes);
  io::Descriptor file(path_, system::OpenFor::Reading);
  io::Pages pages = io::Pages::map(file.get(), unit, 2 * unit + 1);
  ASSERT_NE(pages.data(), nullptr);
  file.close();
  pages.data()[unit] = std::byte{255};
  pages.release_in_parts();
  system::release_pages({pages.data(), unit});
  EXPECT_EQ(pages.data()[unit], std::byte{255});
  EXPECT_EQ(static_cast<char>(pages.data()[2 * unit]), bytes.back());
  system::release_pages({pages.data() + unit, pages.size() - unit});
  EXPECT_TRUE(content_of(io::File(path_)) == bytes);
}

TEST(Memory, IsZeroAndAligned) {
  EXPECT_EQ(io::Pages::allocate(1).size(), system::page_size());
  for (int round = 0; round < 10; ++round) {
    const io::Pages pages = io::Pages::allocate(5 * kMiB + 1);
    EXPECT_EQ(reinterpret_cast<std::uintptr_t>(pages.data()) % kHugePage, 0);
    EXPECT_EQ(std::exchange(pages.data()[pages.size() - 1], std::byte{1}), std::byte{0});
  }
  expect_error(OutOfMemory, {"refused"}, [] { io::Pages::allocate(1ULL << 60U); });
  EXPECT_GT(system::available_memory().value_or(0), kMiB);
  EXPECT_GE(system::usable_cpus(), 1);
}

TEST(Process, HasItsEnvironment) {
  EXPECT_EQ(io::variable({"LOADSTONE_IS_NOT_SET"}), std::nullopt);
  const Path home(io::variable({"LOADSTONE_IS_NOT_SET", system::home_variable()}).value_or(""));
  EXPECT_TRUE(home.has_root());
  EXPECT_EQ(io::with_home("~/.cache"), home / ".cache");
}

TEST(Process, RunsACommandAndReadsItsOutput) {
  const std::string shell = is_unix() ? "sh -c " : "cmd /c ";
  EXPECT_THAT(io::output_of_command(shell + "\"echo hello\"", 100), ::testing::StartsWith("hello"));
  expect_error(Io, {"status 3"}, [&] { io::output_of_command(shell + "\"exit 3\"", 100); });
  expect_error(Io, {"over 2 bytes"}, [&] { io::output_of_command(shell + "\"echo hello\"", 2); });
}

TEST(Names, ThatWindowsReadsAsSomethingElseAreNotPlain) {
  for (const char* name : {"model-00001.safetensors", ".hidden", "console", "模型"})
    EXPECT_TRUE(system::is_plain_name(name)) << name;
  for (const char* name : {"NUL", "com1.bin", "a:stream", ".. ", "dot.", "a\\b", "a?"})
    EXPECT_EQ(system::is_plain_name(name), is_unix()) << name;
  EXPECT_FALSE(system::is_plain_name({"a\0b", 3}));
}

}  // namespace system_test
}  // namespace loadstone::test
