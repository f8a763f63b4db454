#include "engine/copies.h"

#include <algorithm>
#include <cstring>

namespace loadstone::engine {

bool is_copy_of(const Checkpoint& checkpoint, const TensorInfo& copy, const TensorInfo& original,
                const LoadOptions& options) {
  if (copy.dtype != original.dtype || copy.shape != original.shape) return false;
  const LoadOptions reading{.io = options.io, .threads = options.threads, .stop = options.stop};
  Stream<Chunk> originals = checkpoint.select({original.name}).chunks(reading);
  std::span<const std::byte> expected;
  for (Chunk& chunk : checkpoint.select({copy.name}).chunks(reading)) {
    while (!chunk.bytes.empty()) {
      if (expected.empty()) expected = originals.next()->bytes;
      const std::size_t size = std::min(chunk.bytes.size(), expected.size());
      if (std::memcmp(chunk.bytes.data(), expected.data(), size) != 0) return false;
      chunk.bytes = chunk.bytes.subspan(size);
      expected = expected.subspan(size);
    }
  }
  return true;
}

bool have_same_values(const Catalog& catalog, const StepPtr& a, const StepPtr& b,
                      const LoadOptions& options) {
  if (a == b) return true;
  Entries entries;
  entries.add("a", a);
  entries.add("b", b);
  const Checkpoint both = catalog.view(std::move(entries));
  return is_copy_of(both, both.info("a"), both.info("b"), options);
}

}  // namespace loadstone::engine
