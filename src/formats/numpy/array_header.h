#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "formats/byte_reader.h"
#include "formats/layout.h"
#include "loadstone/options.h"
#include "loadstone/tensor_info.h"

namespace loadstone::formats::npy {

inline constexpr std::string_view kSignature = "\x93NUMPY";

/// What one of numpy's type strings, such as `<f4`, stands for.
struct Type {
  DType dtype = DType::Unknown;
  bool big_endian = false;
  /// If the values are not numbers of a known dtype, what they are: `a text array`.
  std::string other{};
};

Type parse_type(std::string_view descr);

struct ArrayHeader {
  Type type;
  Shape shape;
  bool fortran_order = false;

  /// The tensor whose values are `layout`'s. The type is a known one.
  TensorInfo describe(std::string name, Layout& layout) const;
};

/// Reads from the version on, up to the values. `place` begins its messages. A header that
/// has to be inflated is paid for from `budget`.
ArrayHeader read_header(ByteReader& reader, const std::string& place, const Limits& limits,
                        Budget* budget = nullptr);

/// The bytes that numpy writes before such an array's values. Throws for a dtype that it lacks.
std::string header_of(const TensorInfo& tensor, std::string_view format);

}  // namespace loadstone::formats::npy
