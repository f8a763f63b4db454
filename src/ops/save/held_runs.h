#pragma once

#include <cstdint>
#include <vector>

#include "formats/pytorch/mesh_cuts.h"
#include "io/remote_source.h"

namespace loadstone::ops {

/// Walks the stretches of a whole tensor's bytes that a local tensor holds, in the order of the
/// local tensor's own bytes. The local tensor has values.
class HeldRuns {
 public:
  HeldRuns(const DTypeInfo& type, const Shape& whole, formats::pytorch::HeldRanges held);

  /// Where the next bytes lie, of which it gives at most `most`.
  io::ByteRange next(std::uint64_t most);

 private:
  void begin_run();
  void advance();

  const DTypeInfo& type_;
  formats::pytorch::HeldRanges held_;  // Without the last axes that are held whole.
  Strides strides_;
  std::vector<std::size_t> range_of_axis_;
  std::vector<std::int64_t> step_in_range_;  // The last axis's stays 0: a range there is one run.
  io::ByteRange rest_of_run_;
};

}  // namespace loadstone::ops
