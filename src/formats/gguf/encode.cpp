#include <algorithm>
#include <bit>

#include "core/align.h"
#include "core/box.h"
#include "core/messages.h"
#include "formats/byte_reader.h"
#include "formats/gguf/gguf.h"

namespace loadstone::formats::gguf {
namespace {

// What llama.cpp can read.
constexpr std::size_t kMostAxes = 4;

std::uint32_t type_number(std::size_t variant_index) {
  const auto type = std::ranges::find(value_types(), variant_index,
                                      [](const auto& each) { return each.value().index(); });
  return static_cast<std::uint32_t>(type - value_types().begin());
}

void append_text(std::string& bytes, std::string_view text) {
  append_number<std::uint64_t>(bytes, text.size());
  bytes += text;
}

void append_value(std::string& bytes, const MetadataValue& metadata) {
  std::visit(
      [&]<class T>(const T& value) {
        if constexpr (std::is_same_v<T, std::string>) {
          append_text(bytes, value);
        } else if constexpr (std::is_same_v<T, MetadataValue::List>) {
          append_number(bytes, type_number(metadata.item_type()));
          append_number<std::uint64_t>(bytes, value.size());
          for (const MetadataValue& item : value) append_value(bytes, item);
        } else {
          append_number(bytes, value);
        }
      },
      metadata.value());
}

bool has_one_type_in_each_list(const MetadataValue& value) {
  const auto* list = std::get_if<MetadataValue::List>(&value.value());
  return list == nullptr || std::ranges::all_of(*list, [&](const MetadataValue& item) {
           return item.value().index() == value.item_type() && has_one_type_in_each_list(item);
         });
}

std::uint32_t checked_type(const TensorInfo& tensor) {
  const auto type = std::ranges::find(kDTypes, tensor.dtype);
  if (type == kDTypes.end()) fail_dtype_not_held("GGUF", tensor);
  require_utf8_name(tensor);
  const auto refuse = [&](const std::string& fault) {
    fail(ErrorCode::Unsupported, "tensor {}: {}", in_quotes(tensor.name), fault);
  };
  if (tensor.name.size() > kLongestName || tensor.name.find('\0') != std::string::npos) {
    refuse(fmt::format("GGUF's names have at most {} bytes and no NUL, and this has {}; rename it",
                       kLongestName, tensor.name.size()));
  }
  if (tensor.shape.size() > kMostAxes) {
    refuse(fmt::format("it has {} axes, and GGUF allows {}", tensor.shape.size(), kMostAxes));
  }
  if (!has_whole_rows(tensor.dtype, tensor.shape)) refuse("its rows are not whole blocks");
  return static_cast<std::uint32_t>(type - kDTypes.begin());
}

/// Only the first part has the model's metadata. Each needs the alignment.
Metadata metadata_of_part(const EncodeInput& input) {
  Metadata metadata;
  if (input.metadata && input.part.number == 0) {
    metadata = *input.metadata;
  } else if (input.metadata && input.metadata->contains(kAlignmentKey)) {
    metadata.insert(*input.metadata->find(kAlignmentKey));
  }
  if (input.part.count > 1) {
    metadata.emplace(kPartNumberKey, static_cast<std::uint16_t>(input.part.number));
    metadata.emplace(kPartCountKey, static_cast<std::uint16_t>(input.part.count));
    metadata.emplace(kPartTensorsKey, static_cast<std::int32_t>(input.part.tensors));
  }
  return metadata;
}

class GgufEncoder final : public Encoder {
 public:
  explicit GgufEncoder(const EncodeInput& input) : tensors_(input.tensors), header_(kSignature) {
    const Metadata metadata = metadata_of_part(input);
    if (const auto found = metadata.find(kAlignmentKey); found != metadata.end()) {
      alignment_ = std::get<std::uint32_t>(found->second.value());
    }
    append_number<std::uint32_t>(header_, 3);
    append_number<std::uint64_t>(header_, tensors_.size());
    append_number<std::uint64_t>(header_, metadata.size());
    // Readers that look only at the start expect the general keys there.
    for (const bool general : {true, false}) {
      for (const auto& [key, value] : metadata) {
        if (key.starts_with("general.") != general) continue;
        append_text(header_, key);
        append_number(header_, type_number(value.value().index()));
        append_value(header_, value);
      }
    }
    for (const TensorInfo& tensor : tensors_) append_tensor(tensor);
    header_.resize(round_up(header_.size(), alignment_));
  }

  std::vector<std::size_t> order() const override { return given_order(tensors_.size()); }

  std::optional<std::uint64_t> position_of(std::size_t tensor) const override {
    return header_.size() + offsets_[tensor];
  }

  void begin(Sink& sink) override {
    sink.reserve(header_.size() + offsets_.back());
    sink.write(0, std::as_bytes(std::span(header_)));
  }

  void write(Sink& sink, std::size_t tensor, std::uint64_t offset,
             std::span<const std::byte> bytes) override {
    const std::uint64_t start = offsets_[tensor] + offset;
    sink.write(header_.size() + start, bytes);
    if (offset + bytes.size() < tensors_[tensor].bytes) return;
    const std::uint64_t end = start + bytes.size();
    sink.write(header_.size() + end, std::vector<std::byte>(offsets_[tensor + 1] - end));
  }

 private:
  void append_tensor(const TensorInfo& tensor) {
    const std::uint32_t type = checked_type(tensor);
    append_text(header_, tensor.name);
    append_number(header_, static_cast<std::uint32_t>(tensor.shape.size()));
    for (std::size_t axis = tensor.shape.size(); axis-- > 0;) {
      append_number(header_, tensor.shape[axis]);
    }
    append_number(header_, type);
    append_number(header_, offsets_.back());
    offsets_.push_back(round_up(offsets_.back() + tensor.bytes, alignment_));
  }

  std::span<const TensorInfo> tensors_;
  std::string header_;
  std::uint64_t alignment_ = kDefaultAlignment;
  std::vector<std::uint64_t> offsets_{
      0};  // From the end of the header. The last is the data's end.
};

}  // namespace

bool holds_metadata(std::string_view key, const MetadataValue& value) {
  if (key == kAlignmentKey) {
    const auto* alignment = std::get_if<std::uint32_t>(&value.value());
    return alignment != nullptr && std::has_single_bit(*alignment) && *alignment <= kHugePage;
  }
  return !key.empty() && key != kPartNumberKey && key != kPartCountKey && key != kPartTensorsKey &&
         has_one_type_in_each_list(value);
}

std::unique_ptr<Encoder> make_encoder(const EncodeInput& input) {
  return std::make_unique<GgufEncoder>(input);
}

}  // namespace loadstone::formats::gguf
