#pragma once

#include <cstddef>
#include <cstdint>

#include "engine/catalog.h"
#include "io/reader.h"
#include "loadstone/options.h"

namespace loadstone::engine {

/// How one delivery uses the machine.
struct IoPlan {
  io::DiskFiles disk_files;
  bool is_remote = false;
  bool uploads = false;
  unsigned threads = 1;        ///< With the calling thread.
  std::size_t task_bytes = 0;  ///< Smaller with many threads, so that their buffers stay bounded.
  std::uint64_t total_bytes = 0;
};

IoPlan plan_io(const Catalog& catalog, const LoadOptions& options);

}  // namespace loadstone::engine
