#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace loadstone::schemes {

/// One way to store a tensor.
struct StorageOption {
  std::uint64_t bytes = 0;
  double loss = 0;  ///< Finite.
};

/// The bytes of each tensor's smallest option, together. Each has at least one.
std::uint64_t fewest_bytes(std::span<const std::vector<StorageOption>> tensors);

/// The index of one option for each tensor, so that they take at most `bytes` and their losses sum
/// to nearly the least. `bytes` is at least `fewest_bytes`.
std::vector<std::size_t> least_loss_within(std::span<const std::vector<StorageOption>> tensors,
                                           std::uint64_t bytes);

}  // namespace loadstone::schemes
