#include "formats/numpy/array_header.h"

#include <re2/re2.h>

#include <array>

#include "core/align.h"
#include "core/messages.h"
#include "formats/format.h"
#include "loadstone/text.h"

namespace loadstone::formats::npy {
namespace {

/// numpy has no BF16. MLX and ml_dtypes save it as two raw bytes.
constexpr auto kTypes = std::to_array<std::pair<std::string_view, DType>>({
    {"b1", DType::Bool}, {"u1", DType::U8},  {"i1", DType::I8},    {"u2", DType::U16},
    {"i2", DType::I16},  {"u4", DType::U32}, {"i4", DType::I32},   {"u8", DType::U64},
    {"i8", DType::I64},  {"f2", DType::F16}, {"V2", DType::BF16},  {"f4", DType::F32},
    {"f8", DType::F64},  {"c8", DType::C64}, {"c16", DType::C128}, {"?", DType::Bool},
    {"B", DType::U8},    {"b", DType::I8},   {"e", DType::F16},    {"f", DType::F32},
    {"d", DType::F64},
});

std::string_view kind_of_array(std::string_view code) {
  if (code.starts_with('O')) return "an object array";
  if (code.find_first_of("USa") == 0) return "a text array";
  if (code.find_first_of("Mm") == 0) return "an array of dates or durations";
  if (code.starts_with('V')) return "an array of raw records";
  return "an array of an unsupported dtype";
}

Shape parse_shape(std::string_view text, const std::string& place, const Limits& limits) {
  static const RE2 dimension(R"(\s*(\d+)[lL]?\s*(?:,\s*|$))");
  static const RE2 blank(R"(\s*)");
  Shape shape;
  re2::StringPiece rest(text.data(), text.size());
  for (std::int64_t length = 0; RE2::Consume(&rest, dimension, &length);) {
    check_limit(place, "the array's rank", shape.size() + 1, limits.rank, "rank");
    shape.push_back(length);
  }
  if (!RE2::FullMatch(rest, blank)) {
    fail(ErrorCode::Malformed, "{}: the shape {} is not a list of sizes below 2^63", place,
         in_quotes(text));
  }
  try {
    element_count(shape);
  } catch (const Error& error) {
    fail(ErrorCode::Malformed, "{}: {}", place, error.what());
  }
  return shape;
}

}  // namespace

Type parse_type(std::string_view descr) {
  const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  for (const auto& [spelling, dtype] : kTypes) {
    if (spelling == code) return {dtype, descr.starts_with('>')};
  }
  return {.other = fmt::format("{} ({})", kind_of_array(code), in_quotes(descr))};
}

TensorInfo ArrayHeader::describe(std::string name, Layout& layout) const {
  layout.big_endian = type.big_endian;
  if (fortran_order) layout.strides = column_major_strides(shape);
  return {std::move(name), type.dtype, shape};
}

ArrayHeader read_header(ByteReader& reader, const std::string& place, const Limits& limits,
                        Budget* budget) {
  const auto major = reader.number<std::uint8_t>();
  reader.skip(1);
  if (major < 1 || major > 3) {
    fail(ErrorCode::Unsupported, "{}: npy version {} is not one of 1 to 3", place, major);
  }
  const std::uint64_t length =
      major == 1 ? reader.number<std::uint16_t>() : reader.number<std::uint32_t>();
  check_limit(place, "the header's size in bytes", length, limits.header_bytes, "header_bytes");
  constexpr std::uint64_t kUsualLength = 256;
  if (budget != nullptr && length > kUsualLength) budget->spend(length);
  const std::string_view text = reader.bytes(length);
  const re2::StringPiece whole(text.data(), text.size());

  static const RE2 descr_entry(R"(['"]descr['"]\s*:\s*(?:u?['"]([^'"]*)['"]|([\[({])))",
                               RE2::Latin1);
  static const RE2 order_entry(R"(['"]fortran_order['"]\s*:\s*(True|False))", RE2::Latin1);
  static const RE2 shape_entry(R"(['"]shape['"]\s*:\s*\()", RE2::Latin1);
  std::string descr;
  std::string bracket;
  std::string order;
  re2::StringPiece rest = whole;  // Capturing a very long shape would be slow.
  const bool has_shape = RE2::FindAndConsume(&rest, shape_entry);
  const std::string_view from_shape(rest.data(), rest.size());
  const std::size_t shape_size = from_shape.find(')');
  if (!has_shape || shape_size == std::string_view::npos ||
      !RE2::PartialMatch(whole, descr_entry, &descr, &bracket) ||
      !RE2::PartialMatch(whole, order_entry, &order)) {
    fail(ErrorCode::Malformed, "{}: the header {} does not give descr, fortran_order and shape",
         place, in_quotes(text.substr(0, text.find_last_not_of(" \n") + 1)));
  }
  return {bracket.empty() ? parse_type(descr) : Type{.other = "a structured array"},
          parse_shape(from_shape.substr(0, shape_size), place, limits), order == "True"};
}

std::string header_of(const TensorInfo& tensor, std::string_view format) {
  constexpr std::size_t kMostAxes = 64;
  constexpr std::size_t kRoomForFirstAxis = 21;  // numpy leaves it, so that an array can grow.
  const auto type = std::ranges::find(kTypes, tensor.dtype, [](auto& row) { return row.second; });
  if (type == kTypes.end()) fail_dtype_not_held(format, tensor);
  if (tensor.shape.size() > kMostAxes) {
    fail(ErrorCode::Unsupported, "tensor {} has {} axes, and numpy allows {}",
         in_quotes(tensor.name), tensor.shape.size(), kMostAxes);
  }
  const std::string list = to_string(tensor.shape);
  std::string text =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  dtype_info(tensor.dtype).block_bytes == 1 ? '|' : '<', type->first,
                  list.substr(1, list.size() - 2), tensor.shape.size() == 1 ? "," : "");
  if (!tensor.shape.empty()) {
    text.append(kRoomForFirstAxis - std::to_string(tensor.shape[0]).size(), ' ');
  }
  std::string header = std::string(kSignature) + '\x01' + '\0';
  const std::size_t unpadded = header.size() + sizeof(std::uint16_t) + text.size() + 1;
  text.append(kTensorAlignment - unpadded % kTensorAlignment, ' ').push_back('\n');
  append_number(header, static_cast<std::uint16_t>(text.size()));
  return header + text;
}

}  // namespace loadstone::formats::npy
