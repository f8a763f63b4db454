#pragma once

#include <complex>
#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>
#include <variant>
#include <vector>

#include "loadstone/checkpoint.h"
#include "loadstone/dtype.h"
#include "loadstone/export.h"
#include "loadstone/options.h"
#include "loadstone/stream.h"
#include "loadstone/tensor.h"

// Tensors of any dtype, read as numbers.

namespace loadstone {

namespace detail {

/// One of F32, F64, I64, U64, C64 and C128, which holds each value of `dtype` exactly.
inline DType exact_number_dtype(DType dtype) {
  if (dtype == DType::F64 || dtype == DType::C64 || dtype == DType::C128) return dtype;
  const DTypeKind kind = dtype_info(dtype).kind;
  if (kind == DTypeKind::Signed) return DType::I64;
  return kind == DTypeKind::Unsigned || kind == DTypeKind::Bool ? DType::U64 : DType::F32;
}

/// Calls `visitor` once, with a span of a contiguous tensor's values in their `exact_number_dtype`.
template <class Visitor>
void visit_values(const Tensor& tensor, const Visitor& visitor) {
  const auto as = [&]<class T>(T /*type*/) {
    const Tensor wide = tensor.dtype() == dtype_of<T> ? tensor : tensor.cast(dtype_of<T>);
    visitor(wide.span<const T>());
  };
  const DType exact = exact_number_dtype(tensor.dtype());
  if (exact == DType::F64) return as(double{});
  if (exact == DType::C64) return as(std::complex<float>{});
  if (exact == DType::C128) return as(std::complex<double>{});
  if (exact == DType::I64) return as(std::int64_t{});
  if (exact == DType::U64) return as(std::uint64_t{});
  return as(float{});
}

}  // namespace detail

/// A summary of one tensor's stored values, in which a complex number counts by its magnitude.
struct Statistics {
  /// The extremes of an integer tensor are integers, so that they stay exact.
  using Number = std::variant<double, std::int64_t, std::uint64_t>;

  std::uint64_t nan = 0;
  std::uint64_t inf = 0;
  /// How many values are finite. The fields below describe those, and are 0 if there are none.
  std::uint64_t finite = 0;
  Number min{};
  Number max{};
  double mean = 0;
  double stddev = 0;  ///< The population's standard deviation, as numpy's `std` gives it.
};

struct StatisticsOptions {
  unsigned threads = 0;
  ProgressCallback progress{};
  std::stop_token stop{};
  WarningCallback on_warning{};
  /// Receives the bytes of every tensor of a known dtype, in order and on the calling thread, so
  /// that a caller who also hashes them need not read them again.
  std::function<void(const Chunk&)> on_chunk{};
};

/// Reads the tensors in bounded memory, and gives an item for each of `checkpoint.infos()`. A
/// tensor whose dtype is unknown has an empty item, and causes a warning.
LOADSTONE_API std::vector<std::optional<Statistics>> statistics(
    const Checkpoint& checkpoint, const StatisticsOptions& options = {});

}  // namespace loadstone
