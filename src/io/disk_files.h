#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>
#include <unordered_set>

#include "io/disk_gauge.h"
#include "io/file.h"
#include "io/load_marks.h"
#include "io/residency.h"

namespace loadstone::io {

/// The files that an operation may have to get from the disk. Others are in the page cache.
struct DiskFiles {
  /// Every read of these goes around the page cache.
  std::unordered_set<const Source*> direct;
  /// The page cache lacks parts of these, or the system does not say.
  std::unordered_map<const Source*, Residency> uncached;

  /// The route of what the page cache lacks, if there is no gauge to choose it.
  DiskRoute fixed_route = DiskRoute::Cache;
  std::unique_ptr<DiskGauge> gauge;
  /// Set if any file is `uncached`.
  std::unique_ptr<LoadMarks> marks;

  bool may_read_directly() const {
    return !direct.empty() || gauge || fixed_route == DiskRoute::Direct;
  }

  /// For the next read of what the page cache lacks of an `uncached` file. Ranks that load one file
  /// share it through the cache, whatever that costs each.
  DiskRoute route_of(const File& file) const {
    const DiskRoute route = gauge ? gauge->route() : fixed_route;
    return route == DiskRoute::Direct && marks->is_marked_by_another(file) ? DiskRoute::Cache
                                                                           : route;
  }
};

}  // namespace loadstone::io
