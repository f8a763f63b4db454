// Saving over old weights while each call and each allocation fails in turn.

#include <fcntl.h>

#include <cerrno>

#include "faults/hooks.h"
#include "faults/sweep.h"
#include "faults/weights.h"
#include "loadstone/c.h"

namespace loadstone::test {
namespace save_test {

/// Generation 1 at a path, which a trial replaces with generation 2.
class Destination {
 public:
  explicit Destination(const Storage& storage, int values = 8)
      : storage_(storage),
        options_(storage.options(values)),
        old_(storage.weights(1, values).in_memory()),
        old_bytes_(model_of(old_)),
        new_bytes_(storage.weights(2, values).bytes()) {
    save(path_, old_, options_);
    tree_ = list_tree(folder_.path());
  }

  const fs::path& path() const { return path_; }

  /// Expects the whole of one generation and no litter, and puts the old one back.
  void check(Outcome outcome) const {
    Model found;
    EXPECT_NO_THROW(found = loaded(path_));
    const bool is_new = found == new_bytes_;
    EXPECT_TRUE(is_new || (outcome.threw && found == old_bytes_));
    if (!outcome.could_remove) remove_temporaries(folder_.path());
    const Tree tree = list_tree(folder_.path());
    // Once the index has been switched to the staging folder, that must stay.
    const bool may_keep = outcome.threw && ((is_new && storage_.sharded) || !outcome.could_remove);
    if (!may_keep) {
      EXPECT_EQ(tree, tree_);
    }
    if (!is_new && tree == tree_) return;
    save(path_, old_, options_);
    EXPECT_EQ(list_tree(folder_.path()), tree_);
  }

 private:
  Storage storage_;
  SaveOptions options_;
  TensorMap old_;
  Model old_bytes_;
  Model new_bytes_;
  TempFolder folder_{fast_storage()};
  fs::path path_ = folder_ / storage_.file;
  Tree tree_;
};

/// From memory, or through a cast from a file.
FaultCounts sweep_saving(const Storage& storage, bool lazily, int values = 8, unsigned threads = 1,
                         FaultCounts (*sweep)(const Trial&) = fail_everything) {
  const Destination destination(storage, values);
  const SaveOptions options = storage.options(values, threads);
  const TensorMap tensors = storage.weights(2, values).in_memory();
  const TempFolder folder(fast_storage());
  save(folder / "wide.safetensors", storage.weights(2, values).in_memory<double>());
  const Checkpoint lazy = open(folder / "wide.safetensors").cast(DType::F32);
  return sweep({.run =
                    [&] {
                      lazily ? save(destination.path(), lazy, options)
                             : save(destination.path(), tensors, options);
                    },
                .check = [&](Outcome outcome) { destination.check(outcome); }});
}

using SavingOnOneThread = testing::TestWithParam<Storage>;

TEST_P(SavingOnOneThread, TensorsLeaveTheOldOrTheNew) {
  FaultCounts counts = sweep_saving(GetParam(), false);
  for (const char* call : {"pwrite", "fsync", "rename"}) EXPECT_GT(counts[call], 0U) << call;
}

TEST_P(SavingOnOneThread, ALazyCheckpointLeavesTheOldOrTheNew) {
  EXPECT_GT(sweep_saving(GetParam(), true)["pread"], 0U);
}

INSTANTIATE_TEST_SUITE_P(, SavingOnOneThread, testing::ValuesIn(kWritable), storage_name);

TEST(SavingOnThreads, ReadersLeaveTheOldOrTheNew) {
  EXPECT_GT(sweep_saving(kSafetensors, true, kManyValues, kManyThreads)["pthread_create"], 0U);
}

TEST(SavingOnThreads, DeflatersLeaveTheOldOrTheNew) {
  EXPECT_GT(sweep_saving(kDeflatedNpz, false, 4'200, 2)["pthread_create"], 0U);
}

TEST(SavingOnThreads, ChecksumsAndEarlyWriteBackLeaveTheOldOrTheNew) {
  Storage one_array = kNpz;
  one_array.tensors = 1;
  FaultCounts counts = sweep_saving(one_array, false, 2'100'000, 2, fail_each_call);
  EXPECT_GT(counts["pthread_create"], 0U);
  EXPECT_GT(counts["sync_file_range"], 0U);
}

TEST(FilesOnOneThread, ATemporaryFileThatHasANameIsRemoved) {
  const Destination destination(kSafetensors);
  const TensorMap tensors = kSafetensors.weights(2).in_memory();
  fail_each_allocation({.run = [&] { save(destination.path(), tensors); },
                        .check = [&](Outcome outcome) { destination.check(outcome); },
                        .refuse =
                            [](const Syscall& call) {
                              const bool is_unnamed =
                                  call.name == "open" && (call.flags & O_TMPFILE) == O_TMPFILE;
                              return Fault{.error = is_unnamed ? EOPNOTSUPP : 0};
                            }});
}

TEST(FilesOnOneThread, ANewModelFolderHasItsWeightsOrIsNotMade) {
  const TempFolder folder(fast_storage());
  save(folder / "source", Weights{}.in_memory<double>());
  write_file(folder / "source/config.json", R"({"dtype": "float64"})");
  const Checkpoint source = open(folder / "source").cast(DType::F32);
  const fs::path copy = folder / "new/copy";
  fail_everything({.run = [&] { save(copy, source); },
                   .check =
                       [&](Outcome outcome) {
                         if (outcome.threw && !fs::exists(folder / "new")) return;
                         EXPECT_TRUE(loaded(copy) == Weights{}.bytes());
                         Tree expected{kSingle};
                         if (!outcome.threw || fs::exists(copy / "config.json")) {
                           EXPECT_EQ(read_file(copy / "config.json"), R"({"dtype": "float32"})");
                           expected.insert("config.json");
                         }
                         EXPECT_EQ(list_tree(copy), expected);
                         fs::remove_all(folder / "new");
                       }});
}

TEST(FilesOnOneThread, AnIndexThatCannotBeReadStillProtectsItsShards) {
  const TempFolder folder(fast_storage());
  const TensorMap tensors = Weights{}.in_memory();
  const fs::path other =
      write_file(folder / "other.safetensors.index.json", index_of({{"arr_2", shard(2, 2)}}));
  fail_each_call({.prepare = [&] { save(folder / kSingle, tensors, kShardSet.options()); },
                  .run = [&] { save(folder / kSingle, tensors); },
                  .check =
                      [&](Outcome /*outcome*/) {
                        EXPECT_TRUE(fs::exists(folder / shard(2, 2))) << other << " names it";
                      }});
}

TEST(CAbiOnOneThread, AStatusTellsTheCauseAndEveryHandleCanBeReleased) {
  const Destination destination(kSafetensors);
  const TempFolder folder(fast_storage());
  const fs::path source = folder / kSingle;
  save(source, Weights{2}.in_memory<double>());
  const std::string expected = Weights{2}.bytes().at("arr_0");
  loadstone_error error{};
  const auto convert = [&]() noexcept {
    loadstone_checkpoint* opened = nullptr;
    loadstone_checkpoint* cast = nullptr;
    loadstone_iterator* stream = nullptr;
    loadstone_tensor* tensor = nullptr;
    loadstone_text name{};
    loadstone_layout layout{};
    layout.size = sizeof layout;
    const bool done =
        loadstone_open(source.c_str(), nullptr, &opened, &error) == LOADSTONE_OK &&
        loadstone_cast(opened, LOADSTONE_DTYPE_F32, nullptr, &cast, &error) == LOADSTONE_OK &&
        loadstone_stream(cast, nullptr, &stream, &error) == LOADSTONE_OK &&
        loadstone_iterator_next(stream, &name, &tensor, &error) == LOADSTONE_OK &&
        loadstone_tensor_layout(tensor, &layout, &error) == LOADSTONE_OK &&
        loadstone_save(destination.path().c_str(), cast, nullptr, &error) == LOADSTONE_OK;
    EXPECT_TRUE(!done ||
                std::string_view(static_cast<char*>(layout.data), layout.bytes) == expected);
    loadstone_tensor_release(tensor);
    loadstone_iterator_release(stream);
    loadstone_checkpoint_release(cast);
    loadstone_checkpoint_release(opened);
    return done;
  };
  fail_everything({.run =
                       [&] {
                         if (convert()) return;
                         stop_failing_allocations();
                         throw Error(static_cast<ErrorCode>(error.code), error.message,
                                     error.system_code);
                       },
                   .check = [&](Outcome outcome) { destination.check(outcome); }});
}

}  // namespace save_test
}  // namespace loadstone::test
