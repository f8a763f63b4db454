#include <algorithm>
#include <bit>

#include "core/align.h"
#include "core/box.h"
#include "core/messages.h"
#include "formats/byte_reader.h"
#include "formats/gguf/gguf.h"
#include "formats/validate.h"
#include "io/pages.h"
#include "kernels/copy.h"

namespace loadstone::formats::gguf {
namespace {

class Parser {
 public:
  explicit Parser(const ParseInput& input)
      : source_(input.source),
        limits_(input.options.limits),
        reader_(*source_, 0, source_->size(), "the header"),
        budget_(*source_, "the metadata", limits_.metadata_bytes) {}

  Header parse() && {
    read_version();
    const auto tensor_count = number<std::uint64_t>();
    const auto entry_count = number<std::uint64_t>();
    reader_.require(tensor_count, 24);
    check_limit(source_->name(), "the number of tensors", tensor_count, limits_.tensors, "tensors");
    reader_.require(entry_count, 13);
    budget_.spend(entry_count, 2 * sizeof(Metadata::value_type));
    for (std::uint64_t i = 0; i < entry_count; ++i) read_entry();
    read_part();
    for (std::uint64_t i = 0; i < tensor_count; ++i) read_tensor();
    place_tensors();
    return std::move(header_);
  }

 private:
  template <class Number>
  Number number() {
    return reader_.number<Number>(order_);
  }

  [[noreturn]] void refuse(std::string_view fault) const {
    fail(ErrorCode::Malformed, "{}: damaged: before byte {}, {}", source_->name(),
         grouped(reader_.position()), fault);
  }

  void read_version() {
    if (reader_.bytes(kSignature.size()) != kSignature) refuse("it does not say GGUF");
    auto version = number<std::uint32_t>();
    if (version > UINT16_MAX) {
      order_ = std::endian::big;
      version = byte_swapped(version);
    }
    if (version != 2 && version != 3) {
      fail(ErrorCode::Unsupported, "{}: GGUF version {} is not 2 or 3", source_->name(), version);
    }
  }

  std::string read_text() {
    const auto size = number<std::uint64_t>();
    reader_.require(size);
    budget_.spend(size);
    return std::string(reader_.bytes(size));
  }

  const MetadataValue& read_type() {
    const auto type = number<std::uint32_t>();
    if (type >= value_types().size()) refuse(fmt::format("a value has the unknown type {}", type));
    return value_types()[type];
  }

  MetadataValue read_value(const MetadataValue& type, std::uint64_t depth) {
    return std::visit(
        [&]<class T>(const T&) -> MetadataValue {
          if constexpr (std::is_same_v<T, std::string>) {
            return read_text();
          } else if constexpr (std::is_same_v<T, MetadataValue::List>) {
            return read_list(depth + 1);
          } else if constexpr (std::is_same_v<T, bool>) {
            return number<std::uint8_t>() != 0;
          } else {
            return number<T>();
          }
        },
        type.value());
  }

  MetadataValue read_list(std::uint64_t depth) {
    check_nesting(*source_, "the metadata's arrays", depth, limits_);
    const MetadataValue& type = read_type();
    const auto count = number<std::uint64_t>();
    if (count == 0) return MetadataValue::empty_list_of(type);
    reader_.require(count);
    budget_.spend(count, sizeof(MetadataValue));
    budget_.spend(2, sizeof(MetadataValue));  // The block through which copies share it.
    MetadataValue::List list;
    io::reserve_in_huge_pages(list, count);
    while (list.size() < count) list.push_back(read_value(type, depth));
    return list;
  }

  void read_entry() {
    const std::string key = read_text();
    if (!header_.metadata.emplace(key, read_value(read_type(), 0)).second) {
      refuse(fmt::format("the key {} occurs twice", in_quotes(key)));
    }
  }

  void read_tensor() {
    TensorInfo tensor{read_text()};
    const auto rank = number<std::uint32_t>();
    check_rank(*source_, tensor.name, rank, limits_);
    tensor.shape.resize(rank);
    for (std::size_t axis = rank; axis-- > 0;) tensor.shape[axis] = number<std::int64_t>();
    const auto type = number<std::uint32_t>();
    if (type < kDTypes.size()) tensor.dtype = kDTypes[type];
    if (type == kFp8Type) tensor.dtype = DType::F8_E4M3;
    if (tensor.dtype == DType::Unknown) tensor.unknown_dtype = fmt::format("ggml type {}", type);
    if (!has_whole_rows(tensor.dtype, tensor.shape)) {
      fail_malformed(*source_, tensor,
                     fmt::format("its rows are not whole blocks of {}", tensor.dtype_name()));
    }
    if (order_ == std::endian::big && tensor.unknown_dtype.empty() &&
        !kernels::can_swap_bytes(tensor.dtype)) {
      tensor.unknown_dtype = fmt::format("big-endian {}", tensor.dtype_name());
      tensor.dtype = DType::Unknown;
    }
    header_.add(std::move(tensor), {.source = source_,
                                    .offset = number<std::uint64_t>(),
                                    .big_endian = order_ == std::endian::big});
  }

  std::optional<std::uint64_t> whole_number(std::string_view key) const {
    const auto found = header_.metadata.find(key);
    if (found == header_.metadata.end()) return std::nullopt;
    return std::visit(
        [&]<class T>(const T& value) -> std::uint64_t {
          if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
            if (std::in_range<std::uint32_t>(value)) return value;
          }
          fail(ErrorCode::Malformed, "{}: {} is {}, not a count", source_->name(), key,
               in_quotes(found->second.text()));
        },
        found->second.value());
  }

  // llama.cpp's merging tool leaves the keys in, with a count of 0.
  void read_part() {
    if (const std::uint64_t count = whole_number(kPartCountKey).value_or(0); count > 1) {
      header_.part = {whole_number(kPartNumberKey).value_or(0), count,
                      whole_number(kPartTensorsKey).value_or(0)};
      check_limit(source_->name(), "the number of tensors in its set", header_.part->tensors,
                  limits_.tensors, "tensors");
    }
    for (const std::string_view key : {kPartNumberKey, kPartCountKey, kPartTensorsKey}) {
      header_.metadata.erase(std::string(key));
    }
  }

  /// A tensor has the room up to the next one, which also gives an unknown dtype its size.
  void place_tensors() {
    const std::uint64_t alignment = whole_number(kAlignmentKey).value_or(kDefaultAlignment);
    if (alignment == 0) refuse("general.alignment is 0");
    const std::uint64_t start = round_up(reader_.position(), alignment);
    std::vector<std::uint64_t> starts;
    for (std::size_t i = 0; i < header_.tensors.size(); ++i) {
      Layout& layout = header_.layouts[i];
      if (layout.offset > UINT64_MAX - start) {
        fail_malformed(*source_, header_.tensors[i], "its offset overflows");
      }
      layout.offset += start;
      if (has_values(i)) starts.push_back(layout.offset);
    }
    std::ranges::sort(starts);
    for (std::size_t i = 0; i < header_.tensors.size(); ++i) {
      Layout& layout = header_.layouts[i];
      if (!has_values(i)) continue;
      const auto next = std::ranges::lower_bound(starts, layout.offset) + 1;
      if (next != starts.end()) {
        layout.room = *next - layout.offset;
      } else if (header_.tensors[i].dtype != DType::Unknown) {
        layout.room = UINT64_MAX;
      } else {
        layout.room = source_->size() - std::min(layout.offset, source_->size());
      }
    }
  }

  bool has_values(std::size_t index) const {
    return std::ranges::count(header_.tensors[index].shape, 0) == 0;
  }

  std::shared_ptr<const Source> source_;
  const Limits& limits_;
  ByteReader reader_;
  Budget budget_;
  std::endian order_ = std::endian::little;
  Header header_;
};

}  // namespace

const std::array<MetadataValue, 13>& value_types() {
  static const std::array<MetadataValue, 13> types{
      std::uint8_t{},  std::int8_t{},  std::uint16_t{}, std::int16_t{}, std::uint32_t{},
      std::int32_t{},  float{},        bool{},          std::string{},  MetadataValue::List{},
      std::uint64_t{}, std::int64_t{}, double{}};
  return types;
}

bool recognizes(const Source& /*source*/, std::string_view head) {
  return head.starts_with(kSignature);
}

Header parse(const ParseInput& input) { return Parser(input).parse(); }

}  // namespace loadstone::formats::gguf
