// Bytes go greedily to whichever tensor gains most from each. That is near the best while every
// step is small against the whole, so the largest tensors have each of their options tried instead.

#include "schemes/ggml/knapsack.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <queue>
#include <tuple>

#include "core/stop.h"

namespace loadstone::schemes {
namespace {

std::size_t smallest_of(const std::vector<StorageOption>& options) {
  return std::ranges::min_element(
             options, {}, [](const auto& each) { return std::pair(each.bytes, each.loss); }) -
         options.begin();
}

class Knapsack {
 public:
  Knapsack(std::span<const std::vector<StorageOption>> tensors, std::uint64_t bytes)
      : tensors_(tensors), bytes_(bytes) {}

  std::vector<std::size_t> solve() && {
    std::vector<std::size_t> choice;
    for (const auto& options : tensors_) choice.push_back(smallest_of(options));
    try_options_of(largest_tensors(choice), choice);
    return std::move(best_);
  }

 private:
  struct Upgrade {
    double gain_per_byte;
    std::size_t tensor;
    std::size_t option;
    bool operator<(const Upgrade& other) const {
      return std::tie(gain_per_byte, other.tensor) < std::tie(other.gain_per_byte, tensor);
    }
  };

  std::uint64_t bytes_of(const std::vector<std::size_t>& choice) const {
    std::uint64_t bytes = 0;
    for (std::size_t i = 0; i < choice.size(); ++i) bytes += tensors_[i][choice[i]].bytes;
    return bytes;
  }

  /// At most two, which are usually the embedding and the head.
  std::vector<std::size_t> largest_tensors(const std::vector<std::size_t>& smallest) const {
    const auto size = [&](std::size_t tensor) { return tensors_[tensor][smallest[tensor]].bytes; };
    std::vector<std::size_t> order(tensors_.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, std::greater(), size);
    order.resize(std::min<std::size_t>(order.size(), 2));
    const std::uint64_t small = bytes_of(smallest) / 50;
    std::erase_if(order, [&](std::size_t tensor) { return size(tensor) < small; });
    return order;
  }

  void try_options_of(std::span<const std::size_t> large, std::vector<std::size_t> choice) {
    if (large.empty()) return complete(std::move(choice));
    for (std::size_t option = 0; option < tensors_[large.front()].size(); ++option) {
      choice[large.front()] = option;
      if (bytes_of(choice) <= bytes_) try_options_of(large.subspan(1), choice);
    }
  }

  std::optional<Upgrade> best_upgrade(std::size_t tensor, std::size_t from,
                                      std::uint64_t spare) const {
    const std::vector<StorageOption>& options = tensors_[tensor];
    std::optional<Upgrade> best;
    for (std::size_t to = 0; to < options.size(); ++to) {
      const double gain = options[from].loss - options[to].loss;
      if (gain <= 0 || options[to].bytes <= options[from].bytes) continue;
      const std::uint64_t cost = options[to].bytes - options[from].bytes;
      const Upgrade upgrade{gain / static_cast<double>(cost), tensor, to};
      if (cost <= spare && (!best || *best < upgrade)) best = upgrade;
    }
    return best;
  }

  /// Spends what `choice` leaves, and keeps the result if it is the best so far.
  void complete(std::vector<std::size_t> choice) {
    check_stop();
    std::uint64_t spare = bytes_ - bytes_of(choice);
    std::priority_queue<Upgrade> upgrades;
    const auto offer = [&](std::size_t tensor) {
      if (const auto upgrade = best_upgrade(tensor, choice[tensor], spare)) upgrades.push(*upgrade);
    };
    for (std::size_t i = 0; i < choice.size(); ++i) offer(i);
    while (!upgrades.empty()) {
      const Upgrade next = upgrades.top();
      upgrades.pop();
      const std::vector<StorageOption>& options = tensors_[next.tensor];
      const std::uint64_t cost = options[next.option].bytes - options[choice[next.tensor]].bytes;
      if (cost <= spare) {
        spare -= cost;
        choice[next.tensor] = next.option;
      }
      offer(next.tensor);
    }
    double loss = 0;
    for (std::size_t i = 0; i < choice.size(); ++i) loss += tensors_[i][choice[i]].loss;
    const std::pair cost(loss, bytes_ - spare);
    if (cost >= least_cost_) return;
    least_cost_ = cost;
    best_ = std::move(choice);
  }

  std::span<const std::vector<StorageOption>> tensors_;
  std::uint64_t bytes_;
  std::vector<std::size_t> best_;
  std::pair<double, std::uint64_t> least_cost_{HUGE_VAL, UINT64_MAX};  ///< Loss, and then bytes.
};

}  // namespace

std::uint64_t fewest_bytes(std::span<const std::vector<StorageOption>> tensors) {
  std::uint64_t bytes = 0;
  for (const auto& options : tensors) bytes += options[smallest_of(options)].bytes;
  return bytes;
}

std::vector<std::size_t> least_loss_within(std::span<const std::vector<StorageOption>> tensors,
                                           std::uint64_t bytes) {
  return Knapsack(tensors, bytes).solve();
}

}  // namespace loadstone::schemes
