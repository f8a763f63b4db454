#pragma once

#include <functional>

#include "loadstone/loadstone.h"

// What must hold for any input. A broken promise throws `std::logic_error`.

namespace loadstone::fuzz {

/// One thread keeps a run repeatable. A small file may describe a huge tensor, by a stride of 0.
inline const LoadOptions kSmallLoad{.threads = 1, .memory_limit = 16U << 20U};

/// A check gives up on a typed error, so these show that it still gets to its comparison.
struct Comparisons {
  std::size_t tensors = 0;
  std::size_t mapped = 0;
  std::size_t saved = 0;
};
inline Comparisons comparisons;

/// False if `action` throws an `Error`, which must blame the input and not the caller.
bool succeeds(const std::function<void()>& action);

/// The same, where the input may make the caller's request a wrong one.
bool is_granted(const std::function<void()>& request);

/// Reads every tensor whole, in chunks, in part and converted, and compares the results.
void read_every_tensor(const Checkpoint& checkpoint);

/// If this format can hold the checkpoint, what is saved must open with the same tensors.
void check_round_trip(const Checkpoint& checkpoint, const char* format);

/// A small checkpoint, taken as a model, must not differ from itself.
void check_diff_with_itself(const Checkpoint& checkpoint);

/// A few bytes of a file may repeat one value for ever, and a job would read them all.
bool has_only_small_tensors(const Checkpoint& checkpoint);

/// Throws what no target catches, unless it `holds`.
void promise(bool holds, const std::string& what);
bool have_same_values(const Tensor& a, const Tensor& b);

}  // namespace loadstone::fuzz
