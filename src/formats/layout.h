#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "io/checksum.h"
#include "loadstone/io.h"
#include "loadstone/tensor.h"

namespace loadstone::formats {

struct Partition;

/// Where and how one tensor is stored.
struct Layout {
  std::shared_ptr<const Source> source{};
  std::uint64_t offset = 0;  ///< Of its first value.
  std::uint64_t room = 0;    ///< The bytes from there on in which it must lie.
  bool fills_room = false;
  Strides strides{};  ///< If none, row-major. Never negative.
  bool big_endian = false;
  bool real_negated = false;
  bool imaginary_negated = false;
  /// The source is quick only when it is read from start to end.
  bool sequential = false;
  std::shared_ptr<io::Checksum> checksum{};
  /// If set, the tensor is stored in fragments, and nothing else here applies.
  std::shared_ptr<const Partition> partition{};

  /// Whether its bytes are those that a load delivers.
  bool is_verbatim() const {
    return strides.empty() && !big_endian && !real_negated && !imaginary_negated;
  }
};

/// By tensor. One that has none is all in its `TensorInfo::location`.
using Layouts = std::map<std::string, Layout, std::less<>>;

/// As Fortran orders the values.
Strides column_major_strides(const Shape& shape);

/// A layout over bytes that a parser has decoded.
Layout layout_in_memory(std::string bytes);

}  // namespace loadstone::formats
