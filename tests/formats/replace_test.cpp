// Replacing weights while calls fail, the process dies, or others read and write.

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <thread>

#include "formats/samples.h"
#include "io/system/system.h"
#include "support/syscall_faults.h"

namespace loadstone::test {
namespace replace_test {

using testing::HasSubstr;

/// Every generation has the same names and shapes, so only the values can show a mixture.
Model generation(int number) {
  Model model;
  for (const char* name : {"a", "b", "c", "d", "e", "f"}) {
    model[name] = fmt::format("{}{:03}", name, number);
  }
  return model;
}

void save_generation(const fs::path& to, int number, int files, bool sync = true) {
  const std::uint64_t shard_size = 24 / files;
  TensorMap tensors;
  for (const auto& [name, bytes] : generation(number)) {
    tensors[name] = tensor_of(DType::I8, {4}, bytes);
  }
  save(to, tensors, {.max_shard_size = shard_size, .sync = sync, .threads = 1});
}

constexpr const char* kGguf = "model.gguf";

Tree files_of_set(int files, const fs::path& set = kSingle) {
  if (files == 1) return {text_of(set)};
  Tree names;
  if (set == kSingle) names.insert(kIndex);
  for (int number = 1; number <= files; ++number) {
    names.insert(text_of(fs::path(shard(number, files)).replace_extension(set.extension())));
  }
  return names;
}

/// The number of the generation that opens, or else what is wrong.
std::string generation_at(const fs::path& path) {
  try {
    const Model model = loaded(path);
    const int number = std::stoi(model.at("a").substr(1));
    return model == generation(number) ? std::to_string(number) : testing::PrintToString(model);
  } catch (const Error& error) {
    return error.what();
  }
}

enum class FileSystem : std::uint8_t { Full, NoUnnamedFiles, NoLinks };

Fault refusal_of(FileSystem system, const Syscall& call) {
  if (system == FileSystem::Full) return {};
  if (opens_nameless_file(call)) return {.error = EOPNOTSUPP};
  if (system == FileSystem::NoLinks && call.name.starts_with("link")) return {.error = EPERM};
  if (system == FileSystem::NoLinks && call.name == "fallocate") return {.error = EOPNOTSUPP};
  return {};
}

struct Change {
  const char* name;
  int old_files;
  int new_files;
  bool lost_index = false;
  const char* set = kSingle;
};

constexpr auto kChanges = std::to_array<Change>({{"FileToFile", 1, 1},
                                                 {"ShardsToTheSameNames", 2, 2},
                                                 {"ShardsToFewer", 3, 2},
                                                 {"ShardsToFile", 2, 1},
                                                 {"FileToShards", 1, 2},
                                                 {"NumberedToTheSameNames", 2, 2, true},
                                                 {"NumberedToMore", 2, 3, true},
                                                 {"GgufPartsToTheSameNames", 2, 2, false, kGguf},
                                                 {"GgufPartsToFewer", 3, 2, false, kGguf},
                                                 {"GgufPartsToFile", 2, 1, false, kGguf},
                                                 {"GgufFileToParts", 1, 2, false, kGguf}});

/// Generation 1 is replaced by generation 2.
class Replacing : public testing::TestWithParam<std::tuple<std::size_t, FileSystem>> {
 protected:
  void start_over() const {
    for (const std::string& name : tree()) fs::remove_all(folder / name);
    save_generation(path, 1, change.old_files, false);
    if (change.lost_index) fs::remove(folder / kIndex);
  }

  /// `fault` takes the place of the `nth` call.
  SyscallFaults::Decide with_fault(std::size_t nth, Fault fault) const {
    return [this, nth, fault, seen = std::size_t{0}](const Syscall& call) mutable {
      return ++seen == nth ? fault : refusal_of(system, call);
    };
  }

  std::vector<Syscall> calls_of_a_save() const {
    start_over();
    const SyscallFaults faults(with_fault(0, {}));
    save_generation(path, 2, change.new_files);
    EXPECT_EQ(tree(), files_of_set(change.new_files, change.set));
    return faults.calls();
  }

  /// The paths beside the folder's that mean the set, before and after the change.
  std::vector<fs::path> other_ways_in() const {
    if (change.lost_index) return {};
    if (path.filename() != kGguf || change.old_files != change.new_files) return {path};
    return {path, folder / *files_of_set(change.new_files, kGguf).rbegin()};
  }

  std::string expect_whole_set() const {
    std::string found = generation_at(folder.path());
    EXPECT_TRUE(found == "1" || found == "2") << found;
    for (const fs::path& opened : other_ways_in()) EXPECT_EQ(generation_at(opened), found);
    return found;
  }

  void expect_next_save_to_clean_up(const Names& but = {}) const {
    const SyscallFaults faults(with_fault(0, {}));
    save_generation(path, 3, change.new_files, false);
    EXPECT_EQ(generation_at(path), "3");
    // Where locks are not trusted, what a save has left is cleaned up only after a day.
    if (!io::system::is_on_local_file_system(folder.path())) return;
    Tree expected = files_of_set(change.new_files, change.set);
    expected.insert(but.begin(), but.end());
    EXPECT_EQ(tree(), expected);
  }

  Names entries_starting(std::string_view prefix) const {
    Names names;
    for (const std::string& name : tree()) {
      if (name.starts_with(prefix) && name.find('/') == std::string::npos) names.push_back(name);
    }
    return names;
  }

  Tree tree() const { return list_tree(folder.path()); }

  const Change change = kChanges[std::get<0>(GetParam())];
  const FileSystem system = std::get<1>(GetParam());
  const TempFolder folder{fast_storage()};
  const fs::path path = folder / change.set;
};

TEST_P(Replacing, AFailureOfAnyCallLeavesOneWholeSetAndNoTemporaryFile) {
  const std::vector<Syscall> calls = calls_of_a_save();
  const auto switches_index = [](const Syscall& call) {
    return call.name == "rename" && call.path.ends_with(".index.json");
  };
  const std::size_t switch_at = std::ranges::find_if(calls, switches_index) - calls.begin() + 1;
  Tree outcomes;
  for (std::size_t nth = 1; nth <= calls.size() && !HasFailure(); ++nth) {
    const Syscall& call = calls[nth - 1];
    SCOPED_TRACE(fmt::format("call {}: {} {}", nth, call.name, call.path));
    start_over();
    const Tree before = tree();
    std::string message;
    try {
      const SyscallFaults faults(with_fault(nth, {.error = ENOSPC}));
      save_generation(path, 2, change.new_files);
    } catch (const Error& error) {
      message = error.what();
      EXPECT_THAT(message, HasSubstr(folder.path().string()));
      EXPECT_EQ(error.system_code(), ENOSPC) << message;
    }
    const std::string found = expect_whole_set();
    outcomes.insert(found);
    if (message.empty()) {
      EXPECT_EQ(found, "2");
      EXPECT_THAT((Names{"pwrite", "fsync", "fallocate", "rename", "unlink", "mkdir"}),
                  testing::Not(testing::Contains(call.name)));
    }
    // Only the index's own staging folder may stay, and then the message says so.
    for (const std::string& hidden : entries_starting(".")) {
      EXPECT_GT(nth, switch_at) << hidden;
      EXPECT_THAT(message, HasSubstr("keep " + (folder / hidden).string()));
    }
    if (found == "1" && nth <= switch_at) {
      EXPECT_EQ(tree(), before);
    }
    // Whatever can fail for want of space comes before the switch.
    EXPECT_FALSE(nth > switch_at && (call.name.starts_with("link") || call.name == "pwrite"));
    expect_next_save_to_clean_up();
  }
  EXPECT_EQ(outcomes, (Tree{"1", "2"}));
}

TEST_P(Replacing, AKillAtAnyCallLeavesOneWholeSetAndTheNextSaveCleansUp) {
  if (!io::system::is_on_local_file_system(folder.path()))
    GTEST_SKIP() << "where locks are not trusted, the next save waits five minutes for a dead one";
  const std::vector<Syscall> calls = calls_of_a_save();
  std::string latest = "1";
  for (std::size_t nth = 1; nth <= calls.size() && !HasFailure(); ++nth) {
    SCOPED_TRACE(fmt::format("call {}: {} {}", nth, calls[nth - 1].name, calls[nth - 1].path));
    start_over();
    const auto save_and_die = [&] {
      const SyscallFaults faults(with_fault(nth, {.kill = true}));
      EXPECT_NO_THROW(save_generation(path, 2, change.new_files));
      return 0;
    };
    ASSERT_EQ(status_in_fork(save_and_die), kKilled);
    const std::string found = expect_whole_set();
    EXPECT_GE(found, std::exchange(latest, found));

    // A lone file's temporary stays if it had a name: where it can, only just before its rename.
    const Names temporaries = entries_starting(".loadstone-");
    if (!temporaries.empty()) {
      EXPECT_TRUE(change.old_files == 1 && change.new_files == 1);
      EXPECT_TRUE(system != FileSystem::Full || !uses_linux_calls() ||
                  calls[nth - 1].name == "rename" || calls[nth - 2].name == "linkat");
    }
    expect_next_save_to_clean_up(temporaries);
  }
  EXPECT_EQ(latest, "2");
}

TEST_P(Replacing, ASaveBetweenAnyTwoCallsOfAReaderGivesItOneWholeSet) {
  std::vector<fs::path> ways_in = other_ways_in();
  ways_in.push_back(folder.path());
  for (const fs::path& opened : ways_in) {
    for (std::size_t nth = 1, seen = 1; nth <= seen && !HasFailure(); ++nth) {
      start_over();
      seen = 0;
      const SyscallFaults faults([&](const Syscall& call) {
        if (++seen == nth) save_generation(path, 2, change.new_files, false);
        return refusal_of(system, call);
      });
      const std::string found = generation_at(opened);
      EXPECT_TRUE(found == "2" || (found == "1" && nth > 1)) << "call " << nth << ": " << found;
    }
  }
}

std::string case_name(const testing::TestParamInfo<Replacing::ParamType>& test) {
  constexpr std::array kSystems{"", "WithoutUnnamedFiles", "WithoutLinks"};
  return std::string(kChanges[std::get<0>(test.param)].name) +
         kSystems[static_cast<std::size_t>(std::get<1>(test.param))];
}

INSTANTIATE_TEST_SUITE_P(, Replacing,
                         testing::Combine(testing::Range(std::size_t{0}, kChanges.size()),
                                          testing::Values(FileSystem::Full,
                                                          FileSystem::NoUnnamedFiles,
                                                          FileSystem::NoLinks)),
                         case_name);

TEST(Sharing, AReaderInALoopNeverSeesAMixture) {
  const TempFolder folder(fast_storage());
  save_generation(folder.path(), 0, 3);
  std::atomic<int> opens = 0;
  Tree seen;
  std::jthread reader([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      seen.insert(generation_at(opens % 2 == 0 ? folder.path() : folder / kSingle));
      ++opens;
      opens.notify_one();
    }
  });
  constexpr std::array kFiles{3, 3, 6, 2, 1, 1, 2, 2};
  Tree saved{"0"};
  for (int number = 1; number <= 64; ++number) {
    save_generation(folder.path(), number, kFiles[number % kFiles.size()]);
    saved.insert(std::to_string(number));
    // Opening gives up on a set that never rests, so let one open begin and end.
    for (int i = 0; i < 2; ++i) opens.wait(opens);
  }
  reader.request_stop();
  reader.join();
  seen.insert("0");
  // Where Windows needs two renames to replace a file that is open, its name is missing meanwhile.
  if (!is_unix())
    std::erase_if(
        seen, [](const std::string& each) { return each.ends_with("No such file or directory"); });
  EXPECT_THAT(seen, testing::ContainerEq(saved));
}

TEST(Sharing, AGgufPartThatIsReplacedJustAfterItWasOpenedIsNoticed) {
  const TempFolder folder(fast_storage());
  const TempFolder staged(fast_storage());
  save_generation(folder / kGguf, 1, 2);
  save_generation(staged / kGguf, 2, 2);
  const Tree parts = files_of_set(2, kGguf);
  const auto publish = [&](const std::string& part) {
    if (fs::exists(staged / part)) fs::rename(staged / part, folder / part);
  };
  // As a reader sees a save whose index comes and goes between its two looks at the folder.
  publish(*parts.begin());
  const SyscallFaults faults([&, has_last = false](const Syscall& call) mutable {
    if (has_last) publish(*parts.rbegin());
    has_last = call.name == "open" && call.path.ends_with(*parts.rbegin());
    return Fault{};
  });
  EXPECT_EQ(generation_at(folder.path()), "2");
}

TEST(Sharing, WritersOfOneSetAllSucceedAndOneWins) {
  const TempFolder folder(fast_storage());
  {
    std::vector<std::jthread> writers;
    writers.reserve(3);
    for (int number = 1; number <= 3; ++number) {
      writers.emplace_back([&, number] {
        for (int i = 0; i < 20; ++i)
          EXPECT_NO_THROW(save_generation(folder.path(), number, number));
      });
    }
  }
  const std::string winner = generation_at(folder.path());
  ASSERT_EQ(winner.size(), 1U) << winner;
  EXPECT_EQ(list_tree(folder.path()), files_of_set(std::stoi(winner)));
}

TEST(Sharing, AnIndexCopiedWithoutItsStagingFolderDoesNotOpenTheOldShards) {
  const TempFolder folder(fast_storage());
  save_generation(folder.path(), 1, 2);
  {
    const SyscallFaults faults([&](const Syscall& call) {
      return Fault{.error = call.name == "rename" && call.path == folder / shard(2, 2) ? EIO : 0};
    });
    expect_error(ErrorCode::Io, {"keep"}, [&] { save_generation(folder.path(), 2, 2); });
  }
  EXPECT_EQ(generation_at(folder.path()), "2");
  fs::remove_all(folder / *list_tree(folder.path()).begin());
  EXPECT_THAT(generation_at(folder.path()), HasSubstr("shards that are missing"));
}

TEST(Names, ThatDifferInCaseNeverCostTheNewShards) {
  const TempFolder folder;
  int number = 0;
  for (const char* name : {"model.safetensors", "Model.safetensors", "model.safetensors"}) {
    save_generation(folder / name, ++number, 3);
    EXPECT_EQ(generation_at(folder / name), std::to_string(number));
  }
}

using Durability = InFolder;

TEST_F(Durability, DataIsSyncedBeforeItIsNamedAndEveryNewNameAfterwards) {
  for (const auto& [name, files] :
       {std::pair("w.safetensors", 1), {"a/b", 1}, {"a/b", 3}, {"a/b", 2}}) {
    std::set<int> unsynced_files;
    std::set<fs::path> unsynced_folders;
    const SyscallFaults faults([&](const Syscall& call) {
      if (call.name == "pwrite") unsynced_files.insert(call.fd);
      if (call.name == "fsync") {
        unsynced_files.erase(call.fd);
        unsynced_folders.erase(fs::read_symlink(fmt::format("/proc/self/fd/{}", call.fd)));
      }
      if (call.name == "rename") {
        EXPECT_TRUE(unsynced_files.empty()) << call.path;
        EXPECT_FALSE(call.path.ends_with(kIndex) &&
                     unsynced_folders.contains(fs::path(call.path).parent_path()));
      }
      if (call.name == "rename" || call.name == "mkdir" || call.name == "unlink") {
        unsynced_folders.insert(fs::path(call.path).parent_path());
      }
      return Fault{};
    });
    save_generation(folder / name, 1, files);
    EXPECT_FALSE(faults.calls("pwrite").empty() || faults.calls("rename").empty());
    EXPECT_TRUE(unsynced_files.empty() && unsynced_folders.empty()) << name << " in " << files;
  }
}

TEST_F(Durability, WithSyncOffNothingIsSynced) {
  const TensorMap large = tensors_of({{"a", std::string(9'000'000, 'a')}, {"b", "b"}});
  const SyscallFaults watch;
  save(folder / "w.safetensors", large, {.sync = false});
  save(folder / "set", large, {.max_shard_size = 1, .sync = false});
  save(file_sink(folder / "plain", false), large);
  EXPECT_TRUE(watch.calls("fsync").empty() && watch.calls("sync_file_range").empty());
}

TEST_F(Durability, AnErrorOfEarlyWriteBackIsNotLost) {
  require_linux_calls();
  const fs::path path = put(kSingle, "old");
  const SyscallFaults faults("sync_file_range", 1, {.error = EIO});
  expect_error(ErrorCode::Io, {kSingle, "cannot sync"},
               [&] { save(path, tensors_of({{"a", std::string(9'000'000, 'a')}})); });
  EXPECT_EQ(read_file(path), "old");
}

TEST_F(Durability, ShortAndInterruptedWritesContinueAndAStalledOneFails) {
  {
    const SyscallFaults faults([count = 0](const Syscall& call) mutable {
      const bool may_block = call.name == "pwrite" || call.name == "open" || call.name == "flock";
      return Fault{.error = may_block && ++count % 2 == 1 ? EINTR : 0, .most_bytes = 5};
    });
    save_generation(folder.path(), 1, 2);
  }
  const SyscallFaults faults("pwrite", 1, {.most_bytes = 0});
  expect_error(ErrorCode::Io, {kSingle, "No space left"},
               [&] { save_generation(folder.path(), 2, 1); });
  EXPECT_EQ(generation_at(folder.path()), "1");
}

}  // namespace replace_test
}  // namespace loadstone::test
