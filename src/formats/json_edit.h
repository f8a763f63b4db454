#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "loadstone/checkpoint.h"

namespace loadstone::formats {

using Json = nlohmann::ordered_json;

/// The file's JSON object after `edit`, indented as Python writes it. Members keep their order, and
/// `NaN` and `Infinity` stay numbers. Throws, naming the file, if it holds no such object.
std::string edited_json(const SideFile& file, const std::function<void(Json&)>& edit);

/// Null if `object` is none, or has no such member.
Json member(const Json& object, const char* key);

/// Gives the new text for a member whose value is a string, or nothing to leave it. Both arguments
/// are as written, without their quotes.
using StringEditor =
    std::function<std::optional<std::string>(std::string_view key, std::string_view value)>;
/// Changes such members at any depth, and nothing else in the text, which need not be valid.
std::string with_strings_edited(std::string_view json, const StringEditor& edit);

}  // namespace loadstone::formats
