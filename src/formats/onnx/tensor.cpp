#include "formats/onnx/tensor.h"

#include <array>
#include <charconv>

#include "core/messages.h"
#include "formats/validate.h"

namespace loadstone::formats::onnx {
namespace {

enum Field : std::uint8_t {
  kDims = 1,
  kDataType = 2,
  kSegment = 3,
  kFloatData = 4,
  kInt32Data = 5,
  kInt64Data = 7,
  kName = 8,
  kRawData = 9,
  kDoubleData = 10,
  kUint64Data = 11,
  kExternalData = 13,
  kDataLocation = 14,
};

constexpr std::uint64_t kStringType = 8;

/// By ONNX's numbers.
constexpr auto kDTypes = [] {
  using enum DType;
  return std::array{Unknown,     F32,     U8,          I8,      U16,     I16, I32,    I64,  Unknown,
                    Bool,        F16,     F64,         U32,     U64,     C64, C128,   BF16, F8_E4M3,
                    F8_E4M3FNUZ, F8_E5M2, F8_E5M2FNUZ, Unknown, Unknown, F4,  F8_E8M0};
}();

std::string name_of_unknown(std::uint64_t type) {
  static const std::map<std::uint64_t, std::string> names{
      {21, "UINT4"},     {22, "INT4"}, {23, "FLOAT4E2M1 of odd length"},
      {25, "UINT2"},     {26, "INT2"}, {27, "FLOAT6E2M3"},
      {28, "FLOAT6E3M2"}};
  return names.contains(type) ? names.at(type) : fmt::format("ONNX type {}", type);
}

}  // namespace

std::pair<std::string, std::string> read_entry(Message message) {
  std::pair<std::string, std::string> entry;
  while (message.next()) {
    if (message.field() == 1) entry.first = message.text();
    if (message.field() == 2) entry.second = message.text();
  }
  return entry;
}

Proto TensorReader::read(Message message) {
  Proto proto;
  while (message.next()) {
    switch (message.field()) {
      case kDims:
        message.integers([&](std::uint64_t length) {
          check_rank(*input_.source, proto.info.name, proto.info.shape.size() + 1,
                     input_.options.limits);
          proto.info.shape.push_back(static_cast<std::int64_t>(length));
        });
        break;
      case kDataType:
        proto.type = message.integer();
        break;
      case kName:
        proto.info.name = message.text();
        break;
      case kSegment:
        proto.other = "a segment of a tensor";
        break;
      case kRawData:
      case kFloatData:
      case kDoubleData:
        add_fixed(message, proto);
        break;
      case kInt32Data:
      case kInt64Data:
      case kUint64Data:
        add_integers(message, proto);
        break;
      case kExternalData:
        budget_.spend(2, sizeof(decltype(proto.external)::value_type));
        proto.external.insert(read_entry(message.message()));
        break;
      case kDataLocation:
        proto.is_external = message.integer() == 1;
        break;
      default:
        break;
    }
  }
  if (proto.type == kStringType) proto.other = "a text tensor";
  return proto;
}

void TensorReader::add_fixed(const Message& message, Proto& proto) {
  if (!proto.in_place && proto.gathered.empty()) {
    proto.in_place = {input_.source, message.offset(), message.size(), true};
    return;
  }
  if (const std::optional<Layout> first = std::exchange(proto.in_place, {})) {
    budget_.spend(first->room);
    ByteReader reader(*first->source, first->offset, first->offset + first->room, "a tensor");
    proto.gathered = reader.bytes(first->room);
  }
  proto.gathered += message.text();
}

void TensorReader::add_integers(const Message& message, Proto& proto) {
  message.integers([&](std::uint64_t value) {
    budget_.spend(sizeof value);
    proto.integers.push_back(value);
  });
}

Layout TensorReader::locate(Proto& proto) {
  TensorInfo& info = proto.info;
  if (proto.type < kDTypes.size()) info.dtype = kDTypes[proto.type];
  const auto is_even = [](std::int64_t length) { return length % 2 == 0; };
  if (info.dtype == DType::F4 && std::ranges::none_of(info.shape, is_even)) {
    info.dtype = DType::Unknown;
  }
  if (info.dtype == DType::Unknown) info.unknown_dtype = name_of_unknown(proto.type);

  if (proto.is_external) return locate_external(proto);
  if (proto.in_place && proto.integers.empty()) return *proto.in_place;
  // Each integer holds the bits of one value, or of one byte of packed ones.
  const std::size_t width = std::clamp(dtype_info(info.dtype).block_bytes, 1U, 8U);
  for (const std::uint64_t& bits : std::exchange(proto.integers, {})) {
    proto.gathered.append(reinterpret_cast<const char*>(&bits), width);
  }
  return layout_in_memory(std::move(proto.gathered));
}

Layout TensorReader::locate_external(const Proto& proto) {
  const auto number = [&](const char* key) -> std::optional<std::uint64_t> {
    if (!proto.external.contains(key)) return std::nullopt;
    const std::string& text = proto.external.at(key);
    std::uint64_t value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error == std::errc() && *end == '\0') return value;
    fail_malformed(*input_.source, proto.info,
                   fmt::format("its external {} is {}, not a number", key, in_quotes(text)));
  };
  if (!proto.external.contains("location")) {
    fail_malformed(*input_.source, proto.info, "its data is external, and it names no file");
  }
  const std::string& path = proto.external.at("location");
  if (!input_.open_sibling) {
    fail(ErrorCode::Unsupported, "{}: tensor {} is in the file {}; open the model by its path",
         input_.source->name(), in_quotes(proto.info.name), in_quotes(path));
  }
  std::shared_ptr<const Source>& file = files_[path];
  if (!file) header_.other_files.push_back(file = input_.open_sibling(path));
  const std::uint64_t offset = number("offset").value_or(0);
  const std::uint64_t length = number("length").value_or(0);
  if (length != 0) return {file, offset, length, true};
  const bool is_known = proto.info.dtype != DType::Unknown;
  return {file, offset, is_known ? UINT64_MAX : file->size() - std::min(offset, file->size())};
}

}  // namespace loadstone::formats::onnx
