#include "checks.h"

#include <algorithm>
#include <stdexcept>

namespace loadstone::fuzz {
namespace {

constexpr std::uint64_t kLargestReadWhole = 256U << 10U;

void check_chunks(const Checkpoint& one, const Tensor& whole) {
  std::uint64_t seen = 0;
  for (const Chunk& chunk : one.chunks(kSmallLoad)) {
    promise(chunk.offset == seen && chunk.bytes.size() <= whole.bytes() - seen &&
                std::equal(chunk.bytes.begin(), chunk.bytes.end(), whole.data() + seen),
            "chunks hold what load gives");
    seen += chunk.bytes.size();
  }
  promise(seen == whole.bytes(), "chunks cover the tensor");
}

void read_one(const Checkpoint& checkpoint, const TensorInfo& info) {
  const Selector all = [](const TensorInfo&) { return true; };
  const Checkpoint one = checkpoint.select({info.name});
  if (info.bytes > kLargestReadWhole) {
    const Slices last_values(info.shape.size(), Slice{.start = -2});
    is_granted([&] { one.slice(all, last_values).load(kSmallLoad); });
    return;
  }
  Tensor whole;
  if (!succeeds([&] { whole = one.load(info.name, kSmallLoad); })) return;
  promise(whole.dtype() == info.dtype && whole.shape() == info.shape && whole.bytes() == info.bytes,
          "a tensor is what its info says");
  check_chunks(one, whole);
  ++comparisons.tensors;
  is_granted([&] { checkpoint.scaling(info.name); });
  is_granted([&] { one.cast(DType::F32).load(kSmallLoad); });
  if (whole.rank() < 2 || dtype_info(info.dtype).block_elements > 1 || !info.quantization.empty()) {
    return;
  }
  const Slices part{{.start = 1}, {.step = 2}};
  promise(have_same_values(one.slice(all, part).transpose(all).load(info.name, kSmallLoad),
                           whole.slice(part).transpose()),
          "a view of a checkpoint gives what the view of its tensor does");
}

void check_mapped(const Checkpoint& checkpoint) {
  TensorMap mapped;
  TensorMap read;
  if (!succeeds([&] {
        mapped = checkpoint.load({.io = IoMode::Map, .threads = 1, .memory_limit = 1U << 20U});
        read = checkpoint.load({.threads = 1, .memory_limit = 1U << 20U});
      })) {
    return;
  }
  for (const auto& [name, tensor] : read) {
    promise(have_same_values(mapped.at(name), tensor), "a mapping holds what a read gives");
  }
  if (memory().mapped != 0) ++comparisons.mapped;
}

}  // namespace

void promise(bool holds, const std::string& what) {
  if (!holds) throw std::logic_error("a broken promise: " + what);
}

bool have_same_values(const Tensor& a, const Tensor& b) {
  if (a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
  const Tensor left = a.contiguous();
  const Tensor right = b.contiguous();
  return std::equal(left.data(), left.data() + left.bytes(), right.data());
}

bool succeeds(const std::function<void()>& action) {
  try {
    action();
    return true;
  } catch (const Error& error) {
    promise(error.code() != ErrorCode::InvalidArgument,
            std::string("the input is blamed, but: ") + error.what());
    return false;
  }
}

bool is_granted(const std::function<void()>& request) {
  try {
    request();
    return true;
  } catch (const Error&) {
    return false;
  }
}

void read_every_tensor(const Checkpoint& checkpoint) {
  const MemoryStats before = memory();
  for (const auto& entry : checkpoint.metadata()) succeeds([&] { entry.second.text(); });
  for (const TensorInfo& info : checkpoint.infos()) read_one(checkpoint, info);
  check_mapped(checkpoint);
  promise(memory().active == before.active && memory().mapped == before.mapped,
          "tensors that are let go are freed");
}

void check_round_trip(const Checkpoint& checkpoint, const char* format) {
  const Checkpoint small =
      checkpoint.filter([](const TensorInfo& info) { return info.bytes <= kLargestReadWhole; });
  std::vector<std::byte> file;
  if (!is_granted([&] { save(file, small, {.format = format, .threads = 1}); })) return;
  const Checkpoint again = open(file);
  promise(again.size() == small.size(), "a save keeps every tensor");
  for (const TensorInfo& info : small.infos()) {
    const Tensor original = small.load(info.name, kSmallLoad);
    promise(have_same_values(again.load(info.name, kSmallLoad), original),
            "a save keeps the values of " + info.name);
    ++comparisons.saved;
  }
}

bool has_only_small_tensors(const Checkpoint& checkpoint) {
  return std::ranges::all_of(checkpoint.infos(),
                             [](const TensorInfo& info) { return info.bytes < 1U << 20U; });
}

void check_diff_with_itself(const Checkpoint& checkpoint) {
  if (!has_only_small_tensors(checkpoint)) return;
  DiffResult result;
  is_granted([&] { result = diff(checkpoint, checkpoint, {.threads = 1, .as_model = true}); });
  for (const TensorDiff& row : result.tensors) {
    promise(row.outcome == DiffOutcome::NotCompared ||
                (row.outcome == DiffOutcome::Equal && row.relative_error == 0),
            "a tensor equals itself");
  }
}

}  // namespace loadstone::fuzz
