#pragma once

#include <simdjson.h>

#include <functional>
#include <string_view>

#include "loadstone/options.h"

namespace loadstone::formats {

/// Parses a long JSON object in pieces that stay in the cache, and calls `visit` with each as an
/// object. It cuts where it finds `between`, which ends in a comma. A cut inside a string or a
/// nested value leaves an invalid piece, so if it returns true, the pieces held just the object's
/// members.
bool parse_in_pieces(std::string_view text, std::string_view between, const Limits& limits,
                     const std::function<void(simdjson::dom::object)>& visit);

}  // namespace loadstone::formats
