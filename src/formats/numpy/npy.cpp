#include "core/messages.h"
#include "formats/numpy/array_header.h"
#include "formats/numpy/numpy.h"

namespace loadstone::formats::npy {
namespace {

class NpyEncoder final : public Encoder {
 public:
  explicit NpyEncoder(const TensorInfo& tensor)
      : header_(header_of(tensor, "npy")), bytes_(tensor.bytes) {}

  std::vector<std::size_t> order() const override { return {0}; }

  void begin(Sink& sink) override {
    sink.reserve(header_.size() + bytes_);
    sink.write(0, std::as_bytes(std::span(header_)));
  }

  void write(Sink& sink, std::size_t /*tensor*/, std::uint64_t offset,
             std::span<const std::byte> bytes) override {
    sink.write(header_.size() + offset, bytes);
  }

 private:
  std::string header_;
  std::uint64_t bytes_;
};

}  // namespace

bool recognizes(const Source& /*source*/, std::string_view head) {
  return head.starts_with(kSignature);
}

Header parse(const ParseInput& input) {
  const Source& source = *input.source;
  ByteReader reader(source, 0, source.size(), "the header");
  if (reader.bytes(kSignature.size()) != kSignature) {
    fail(ErrorCode::Malformed, "{}: it does not begin as an npy file does", source.name());
  }
  const ArrayHeader array = read_header(reader, source.name(), input.options.limits);
  if (!array.type.other.empty()) {
    fail(ErrorCode::Unsupported, "{}: it holds {}, not a numeric tensor", source.name(),
         array.type.other);
  }
  Header header;
  const std::uint64_t bytes = byte_count(array.type.dtype, array.shape);
  Layout layout{.source = input.source, .offset = reader.position(), .room = bytes};
  TensorInfo tensor = array.describe(kUnnamedArray, layout);
  header.add(std::move(tensor), std::move(layout));
  if (reader.remaining() > bytes) {
    header.warnings.push_back(
        {WarningCode::Nonstandard,
         fmt::format("{}: {} extra bytes after the array; if more arrays were appended, they are "
                     "not loaded",
                     source.name(), grouped(reader.remaining() - bytes))});
  }
  return header;
}

std::unique_ptr<Encoder> make_encoder(const EncodeInput& input) {
  if (input.tensors.size() != 1) {
    fail(ErrorCode::Unsupported, "npy holds one tensor, not {}; pick one, or use npz",
         grouped(input.tensors.size()));
  }
  return std::make_unique<NpyEncoder>(input.tensors.front());
}

}  // namespace loadstone::formats::npy
