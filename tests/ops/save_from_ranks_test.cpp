#include <condition_variable>
#include <deque>
#include <mutex>
#include <numeric>
#include <thread>

#include "loadstone/loadstone.h"
#include "support/files.h"

namespace loadstone::test {
namespace save_from_ranks_test {

/// Threads that play ranks. The messages of one that has left are still delivered.
class Ranks {
 public:
  /// Gives the error of each rank, or an empty text.
  static std::vector<std::string> run(int count,
                                      const std::function<void(const RankGroup&)>& work) {
    Ranks ranks;
    std::vector<std::string> errors(count);
    std::vector<std::jthread> threads;
    threads.reserve(count);
    for (int rank = 0; rank < count; ++rank) {
      threads.emplace_back([&, rank] {
        try {
          work({rank, count, [&](int to, std::string_view text) { ranks.send(rank, to, text); },
                [&](int from) { return ranks.receive(from, rank); }});
        } catch (const Error& error) {
          errors[rank] = error.what();
        }
        const std::lock_guard lock(ranks.mutex_);
        ranks.gone_.insert(rank);
        ranks.changed_.notify_all();
      });
    }
    threads.clear();
    return errors;
  }

 private:
  void send(int from, int to, std::string_view text) {
    const std::lock_guard lock(mutex_);
    queues_[{from, to}].emplace_back(text);
    changed_.notify_all();
  }

  std::string receive(int from, int to) {
    std::unique_lock lock(mutex_);
    std::deque<std::string>& queue = queues_[{from, to}];
    changed_.wait(lock, [&] { return !queue.empty() || gone_.contains(from); });
    if (queue.empty()) throw std::runtime_error("it has left");
    std::string text = std::move(queue.front());
    queue.pop_front();
    return text;
  }

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::pair<int, int>, std::deque<std::string>> queues_;
  std::set<int> gone_;
};

class SavingFromRanks : public testing::Test {
 protected:
  SavingFromRanks() {
    auto* values = reinterpret_cast<float*>(weight.data());
    std::iota(values, values + weight.elements(), 0.0F);
  }

  /// Six ranks, as a mesh of 3 by 2 that cuts the first axis and the last.
  RankTensors part_of(int rank) const {
    const Checkpoint local = open(TensorMap{{"w", weight}, {"plain", weight}})
                                 .shard(rank / 2, 3, {{"w", 0}})
                                 .shard(rank % 2, 2, {{"w", 2}});
    return {local, {{"w", {weight.shape(), {{0, rank / 2, 3}, {-1, rank % 2, 2}}}}}};
  }

  TempFolder folder;
  Tensor weight = Tensor::empty(DType::F32, {4, 5, 7});
};

TEST_F(SavingFromRanks, TheFileIsThatOfTheWholeTensors) {
  for (const std::string name : {"m.safetensors", "m.gguf"}) {
    const auto errors = Ranks::run(6, [&](const RankGroup& ranks) {
      save_from_ranks(folder / name, [&] { return part_of(ranks.rank); }, ranks);
    });
    EXPECT_THAT(errors, testing::Each(""));
    save(folder / ("whole-" + name), TensorMap{{"w", weight}, {"plain", weight}});
    EXPECT_EQ(read_file(folder / name), read_file(folder / ("whole-" + name)));
  }
}

TEST_F(SavingFromRanks, ARankThatLeavesAfterThePlanEndsTheSaveOnAll) {
  const auto errors = Ranks::run(6, [&](RankGroup ranks) {
    if (ranks.rank == 4) {
      ranks.receive = [receive = ranks.receive](int from) -> std::string {
        receive(from);
        throw std::runtime_error("its cable is cut");
      };
    }
    save_from_ranks(folder / "model", [&] { return part_of(ranks.rank); }, ranks);
  });
  for (const int rank : {0, 1, 2, 3, 5})
    EXPECT_THAT(errors[rank], testing::HasSubstr("rank 4 was lost"));
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

TEST_F(SavingFromRanks, ALocalTensorThatIsNotWhatItsCutsSayIsRefused) {
  const auto errors = Ranks::run(6, [&](const RankGroup& ranks) {
    RankTensors tensors = part_of(ranks.rank);
    if (ranks.rank == 1) tensors.local = part_of(0).local;
    save_from_ranks(folder / "model", [&] { return tensors; }, ranks);
  });
  EXPECT_THAT(errors,
              testing::Each(testing::ContainsRegex("rank 1 failed to save.*2, 5, 4.*2, 5, 3")));
}

}  // namespace save_from_ranks_test
}  // namespace loadstone::test
