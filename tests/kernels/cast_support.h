#pragma once

#include <cstddef>
#include <cstdint>
#include <ostream>
#include <vector>

#include "kernels/cast.h"
#include "loadstone/dtype.h"

namespace loadstone::kernels {

/// What a kernel made of one value, as bits.
struct Outcome {
  std::uint64_t code = 0;
  bool overflowed = false;

  bool operator==(const Outcome&) const = default;

  friend std::ostream& operator<<(std::ostream& out, const Outcome& outcome) {
    return out << std::hex << "0x" << outcome.code << (outcome.overflowed ? ", overflowed" : "");
  }
};

/// Runs the reference on one value, whose bytes are those of `value`. `to` is 8 bytes at most.
template <class T>
Outcome cast_one(DType from, DType to, T value) {
  Outcome outcome;
  outcome.overflowed = find_reference_cast(from, to)(
      reinterpret_cast<const std::byte*>(&value), reinterpret_cast<std::byte*>(&outcome.code), 1);
  return outcome;
}

template <Element T>
Outcome cast_one(T value, DType to) {
  return cast_one(dtype_of<T>, to, value);
}

/// Runs `find_cast`'s kernel on the values that `in` holds.
template <Element To, class From>
std::vector<To> cast_all(DType from, const std::vector<From>& in) {
  const DTypeInfo& info = dtype_info(from);
  std::vector<To> out(in.size() * sizeof(From) / info.block_bytes * info.block_elements);
  find_cast(from, dtype_of<To>)(reinterpret_cast<const std::byte*>(in.data()),
                                reinterpret_cast<std::byte*>(out.data()), out.size());
  return out;
}

}  // namespace loadstone::kernels
