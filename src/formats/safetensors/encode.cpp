#include <fmt/format.h>
#include <fmt/ranges.h>
#include <simdjson.h>

#include <algorithm>
#include <cstring>
#include <iterator>
#include <tuple>

#include "core/align.h"
#include "core/json_text.h"
#include "core/messages.h"
#include "formats/safetensors/safetensors.h"

namespace loadstone::formats::safetensors {
namespace {

/// By dtype, widest first, so that every tensor is aligned; then by name.
std::vector<std::size_t> reference_order(std::span<const TensorInfo> tensors) {
  std::vector<std::size_t> ranks;
  for (const TensorInfo& tensor : tensors) {
    ranks.push_back(std::ranges::find(kDTypes, tensor.dtype) - kDTypes.begin());
    if (ranks.back() == kDTypes.size()) fail_dtype_not_held("safetensors", tensor);
    if (tensor.name == kMetadataKey) {
      fail(ErrorCode::Unsupported, "safetensors reserves the name {}; rename that tensor",
           kMetadataKey);
    }
  }
  std::vector<std::size_t> order = given_order(tensors.size());
  std::ranges::sort(order, {}, [&](std::size_t i) { return std::tie(ranks[i], tensors[i].name); });
  return order;
}

void append_key(std::string& json, std::string_view key) {
  if (json.back() != '{') json += ',';
  json += json_string(key);
  json += ':';
}

class SafetensorsEncoder final : public Encoder {
 public:
  SafetensorsEncoder(std::span<const TensorInfo> tensors, const std::optional<Metadata>& metadata)
      : order_(reference_order(tensors)), offsets_(tensors.size()) {
    header_.assign(kLengthBytes, '\0').push_back('{');
    if (metadata) append_metadata(*metadata);
    for (const std::size_t index : order_) append_tensor(tensors[index], index);
    header_ += '}';
    header_.resize(round_up(header_.size(), 8), ' ');

    const std::uint64_t length = header_.size() - kLengthBytes;
    if (length > Limits{}.header_bytes) {
      fail(ErrorCode::LimitExceeded,
           "the header would take {} bytes, and safetensors allows {}; save it in shards",
           grouped(length), grouped(Limits{}.header_bytes));
    }
    std::memcpy(header_.data(), &length, kLengthBytes);
  }

  std::vector<std::size_t> order() const override { return order_; }

  std::optional<std::uint64_t> position_of(std::size_t tensor) const override {
    return header_.size() + offsets_[tensor];
  }

  void begin(Sink& sink) override {
    sink.reserve(header_.size() + data_bytes_);
    sink.write(0, std::as_bytes(std::span(header_)));
  }

  void write(Sink& sink, std::size_t tensor, std::uint64_t offset,
             std::span<const std::byte> bytes) override {
    sink.write(header_.size() + offsets_[tensor] + offset, bytes);
  }

 private:
  void append_metadata(const Metadata& metadata) {
    append_key(header_, kMetadataKey);
    header_ += '{';
    for (const auto& [key, value] : metadata) {
      append_key(header_, key);
      header_ += json_string(value.text());
    }
    header_ += '}';
  }

  void append_tensor(const TensorInfo& tensor, std::size_t index) {
    offsets_[index] = data_bytes_;
    data_bytes_ += tensor.bytes;
    append_key(header_, tensor.name);
    fmt::format_to(
        std::back_inserter(header_), R"({{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})",
        to_string(tensor.dtype), fmt::join(tensor.shape, ","), offsets_[index], data_bytes_);
  }

  std::vector<std::size_t> order_;
  std::vector<std::uint64_t> offsets_;  // From the end of the header.
  std::uint64_t data_bytes_ = 0;
  std::string header_;  // With its length in front.
};

}  // namespace

bool holds_metadata(std::string_view key, const MetadataValue& value) {
  if (const auto* list = std::get_if<MetadataValue::List>(&value.value())) {
    return simdjson::validate_utf8(key) &&
           std::ranges::all_of(*list, [](const auto& item) { return holds_metadata("", item); });
  }
  const auto* text = std::get_if<std::string>(&value.value());
  return simdjson::validate_utf8(key) && (text == nullptr || simdjson::validate_utf8(*text));
}

std::unique_ptr<Encoder> make_encoder(const EncodeInput& input) {
  return std::make_unique<SafetensorsEncoder>(input.tensors, input.metadata);
}

}  // namespace loadstone::formats::safetensors
