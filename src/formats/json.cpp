#include "formats/json.h"

#include <algorithm>

#include "core/messages.h"
#include "io/pages.h"

namespace loadstone::formats {

JsonObject::JsonObject(const Source& source, const simdjson::padded_string& text,
                       std::string_view what, const Limits& limits) {
  const std::uint64_t size = text.size();
  simdjson::dom::parser parser;
  simdjson::dom::element root;
  // Nothing nests deeper than it is long, which bounds what a huge limit reserves.
  const std::uint64_t depth = std::min(limits.nesting, size) + 1;
  auto error = text.data() == nullptr ? simdjson::MEMALLOC : parser.allocate(size, depth);
  if (error == simdjson::SUCCESS) error = document_.allocate(size);
  if (error == simdjson::SUCCESS) {
    // As much of each buffer as a typical header fills.
    io::prefer_huge_pages(parser.implementation->structural_indexes.get(), size);
    io::prefer_huge_pages(document_.tape.get(), 2 * size);
    io::prefer_huge_pages(document_.string_buf.get(), size);
    error = parser.parse_into_document(document_, text.data(), text.size(), false).get(root);
  }
  if (error == simdjson::MEMALLOC) {
    fail(ErrorCode::OutOfMemory, "{}: there is no memory to parse {}", source.name(), what);
  }
  if (error == simdjson::DEPTH_ERROR) {
    fail(ErrorCode::LimitExceeded, "{}: {} nests deeper than the limit of {} (limits.nesting)",
         source.name(), what, limits.nesting);
  }
  if (error != simdjson::SUCCESS) {
    fail(ErrorCode::Malformed, "{}: {} is not valid JSON: {}", source.name(), what,
         simdjson::error_message(error));
  }
  if (root.get(fields_) != simdjson::SUCCESS) {
    fail(ErrorCode::Malformed, "{}: {} is not a JSON object", source.name(), what);
  }
}

std::string text_of(simdjson::dom::element value) {
  std::string_view text;
  return value.get(text) == simdjson::SUCCESS ? std::string(text) : simdjson::minify(value);
}

}  // namespace loadstone::formats
