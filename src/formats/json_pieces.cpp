#include "formats/json_pieces.h"

#include <algorithm>
#include <string>

#include "core/align.h"

namespace loadstone::formats {

bool parse_in_pieces(std::string_view text, std::string_view between, const Limits& limits,
                     const std::function<void(simdjson::dom::object)>& visit) {
  constexpr std::size_t kPieceBytes = 64 * kKiB;
  simdjson::dom::parser parser;
  const std::size_t depth = std::min<std::uint64_t>(limits.nesting, kPieceBytes) + 1;
  if (parser.allocate(2 * kPieceBytes, depth) != simdjson::SUCCESS) return false;
  std::string piece;
  for (bool is_first = true, is_last = false; !is_last; is_first = false) {
    const std::size_t found = text.find(between, kPieceBytes);
    is_last = found == std::string_view::npos;
    const std::size_t size = is_last ? text.size() : found + between.size() - 1;
    piece.reserve(size + 2 + simdjson::SIMDJSON_PADDING);
    piece.assign(is_first ? "" : "{").append(text.substr(0, size)).append(is_last ? "" : "}");
    text.remove_prefix(is_last ? size : size + 1);
    simdjson::dom::object members;
    // An empty piece would hide a comma with nothing after it.
    if (parser.parse(piece).get(members) != simdjson::SUCCESS || members.size() == 0) return false;
    visit(members);
  }
  return true;
}

}  // namespace loadstone::formats
