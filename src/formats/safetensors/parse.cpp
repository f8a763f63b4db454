#include <algorithm>
#include <array>

#include "core/align.h"
#include "core/messages.h"
#include "formats/json.h"
#include "formats/json_pieces.h"
#include "formats/safetensors/safetensors.h"
#include "formats/validate.h"
#include "io/pages.h"

namespace loadstone::formats::safetensors {
namespace {

using simdjson::SUCCESS;
namespace dom = simdjson::dom;

constexpr std::uint64_t kShortestEntry = 48;
constexpr std::uint64_t kUsualEntry = 80;
constexpr std::uint64_t kLongHeaderBytes = 1 * kMiB;
/// As every common writer ends one tensor's entry and begins the next.
constexpr std::string_view kBetweenEntries = "]},";

class Parser {
 public:
  Parser(const Source& source, const Limits& limits) : source_(source), limits_(limits) {}

  Header parse() && {
    const std::uint64_t length = read_length();
    header_.packed_from = kLengthBytes + length;
    const simdjson::padded_string text = read_text(length);
    if (length >= kLongHeaderBytes) {
      Parser quick = *this;
      if (quick.add_fields_in_pieces(text)) return std::move(quick.header_);
    }
    const JsonObject json(source_, text, "the header", limits_);
    io::reserve_in_huge_pages(
        header_.tensors, std::min<std::uint64_t>(json.fields().size(), length / kShortestEntry));
    add_fields(json.fields());
    return std::move(header_);
  }

 private:
  /// False at any fault, real or made by a cut. Parsing the whole then finds what to say.
  bool add_fields_in_pieces(std::string_view text) {
    io::reserve_in_huge_pages(header_.tensors, text.size() / kUsualEntry);
    try {
      return parse_in_pieces(text, kBetweenEntries, limits_,
                             [this](dom::object fields) { add_fields(fields); });
    } catch (const Error&) {
      return false;
    }
  }

  void add_fields(dom::object fields) {
    for (const auto [key, value] : fields) {
      if (key != kMetadataKey) {
        add_tensor(key, value);
      } else if (std::exchange(has_metadata_, true)) {
        fail(ErrorCode::Malformed, "{}: the header holds {} twice", source_.name(), kMetadataKey);
      } else {
        add_metadata(value);
      }
    }
  }

  std::uint64_t read_length() const {
    std::uint64_t length = 0;
    if (source_.size() < kLengthBytes) fail_truncated(source_, "the format needs", kLengthBytes);
    source_.read(0, std::as_writable_bytes(std::span(&length, 1)));
    check_limit(source_.name(), "the header's size in bytes", length, limits_.header_bytes,
                "header_bytes");
    if (length > source_.size() - kLengthBytes) {
      fail_truncated(source_, "the header alone takes", kLengthBytes + length);
    }
    return length;
  }

  simdjson::padded_string read_text(std::uint64_t length) const {
    simdjson::padded_string text(length);
    if (text.data() == nullptr) throw std::bad_alloc();
    io::prefer_huge_pages(text.data(), text.size());
    source_.read(kLengthBytes, std::as_writable_bytes(std::span(text.data(), text.size())));
    return text;
  }

  void add_metadata(dom::element value) {
    dom::object fields;
    if (value.is_null()) return;
    if (value.get(fields) != SUCCESS) {
      fail(ErrorCode::Malformed, "{}: {} is {}, not an object", source_.name(), kMetadataKey,
           in_quotes(simdjson::minify(value)));
    }
    std::vector<std::string> not_text;
    std::vector<std::string> repeated;
    for (const auto [key, field] : fields) {
      if (!field.is_string()) not_text.emplace_back(key);
      if (!header_.metadata.insert_or_assign(std::string(key), text_of(field)).second) {
        repeated.emplace_back(key);
      }
    }
    warn_of_keys(not_text, "metadata that is not a string is kept as JSON text");
    warn_of_keys(repeated, "metadata that is given twice keeps its last value");
  }

  void warn_of_keys(const std::vector<std::string>& keys, std::string_view fault) {
    if (keys.empty()) return;
    header_.warnings.push_back(
        {WarningCode::Nonstandard, fmt::format("{}: {}: {}", source_.name(), fault, listed(keys))});
  }

  void add_tensor(std::string_view name, dom::element entry) {
    constexpr std::array<std::string_view, 3> kKeys{"dtype", "shape", "data_offsets"};
    TensorInfo& tensor = header_.tensors.emplace_back();
    tensor.name = name;
    dom::object fields;
    if (entry.get(fields) != SUCCESS) refuse("its entry is not an object");

    std::array<std::optional<dom::element>, kKeys.size()> values;
    for (const auto [key, value] : fields) {
      const std::size_t slot = std::ranges::find(kKeys, key) - kKeys.begin();
      if (slot == kKeys.size()) continue;
      if (values[slot]) refuse(fmt::format("it has {} twice", key));
      values[slot] = value;
    }
    for (std::size_t slot = 0; slot < kKeys.size(); ++slot) {
      if (!values[slot]) refuse(fmt::format("it has no {}", kKeys[slot]));
    }
    read_dtype(*values[0], tensor);
    read_shape(*values[1], tensor);
    read_offsets(*values[2], tensor);
  }

  void read_dtype(dom::element value, TensorInfo& tensor) {
    std::string_view name;
    if (value.get(name) != SUCCESS) refuse("dtype", value, "a string");
    if (name == to_string(last_dtype_)) {  // Neighbours mostly share one, which spares the search.
      tensor.dtype = last_dtype_;
      return;
    }
    const auto known =
        std::ranges::find(kDTypes, name, [](DType dtype) { return to_string(dtype); });
    if (known != kDTypes.end()) {
      tensor.dtype = last_dtype_ = *known;
    } else {
      tensor.unknown_dtype = name;
    }
  }

  void read_shape(dom::element value, TensorInfo& tensor) const {
    dom::array dimensions;
    if (value.get(dimensions) != SUCCESS) refuse("shape", value, "a list of sizes");
    check_rank(source_, tensor.name, dimensions.size(), limits_);
    tensor.shape.reserve(dimensions.size());
    for (const dom::element dimension : dimensions) {
      if (dimension.get(tensor.shape.emplace_back()) != SUCCESS) {
        refuse("shape", value, "a list of sizes below 2^63");
      }
    }
  }

  void read_offsets(dom::element value, TensorInfo& tensor) const {
    dom::array pair;
    std::int64_t begin = 0;
    std::int64_t end = 0;
    if (value.get(pair) != SUCCESS || pair.size() != 2 || pair.at(0).get(begin) != SUCCESS ||
        pair.at(1).get(end) != SUCCESS || begin < 0 || end < begin) {
      refuse("data_offsets", value, "a begin and an end, in that order and below 2^63");
    }
    tensor.location = Location{.offset = *header_.packed_from + begin};
    tensor.bytes = end - begin;
  }

  [[noreturn]] void refuse(std::string_view key, dom::element value,
                           std::string_view expected) const {
    refuse(fmt::format("{} is {}, not {}", key, in_quotes(simdjson::minify(value)), expected));
  }

  [[noreturn]] void refuse(std::string_view fault) const {
    fail_malformed(source_, header_.tensors.back(), fault);
  }

  const Source& source_;
  const Limits& limits_;
  Header header_;
  bool has_metadata_ = false;
  DType last_dtype_ = kDTypes.front();
};

}  // namespace

// The format has no signature. Text has no zero bytes, and no header is a terabyte long.
bool recognizes(const Source& /*source*/, std::string_view head) {
  if (head.size() < kLengthBytes || head.substr(5, 3) != std::string_view("\0\0\0", 3))
    return false;
  // A GGUF version ends in three zeros too, and a count of 123 tensors begins with a brace.
  if (head.starts_with("GGUF")) return false;
  const std::size_t first = head.find_first_not_of(" \t\r\n", kLengthBytes);
  return first == std::string_view::npos || head[first] == '{';
}

Header parse(const ParseInput& input) {
  return Parser(*input.source, input.options.limits).parse();
}

}  // namespace loadstone::formats::safetensors
