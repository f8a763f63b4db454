#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "models/tokenizer/vocabulary.h"

// llama.cpp stops at the tokens that a file names, and at some that it knows by their text.

namespace loadstone::models::tokenizer {

/// Beside `eos`, GGUF has two keys for tokens that end a reply.
inline constexpr std::array kStopRoles{"eot", "eom"};
/// For a token that ends a reply of this model, when both are taken.
Warning stop_without_key(std::string_view model, std::string_view token);

/// What the text of a token means to llama.cpp, whatever the file says.
enum class StopText : std::uint8_t {
  None,
  Implied,  ///< It ends a reply, and is so usual that a converted file spends no key on it.
  Reply,    ///< It ends a reply.
  Infill,   ///< It ends the filling in of code, and so any other generation too.
};

StopText stop_text(std::string_view text);

/// Of `tokens`, those at which llama.cpp stops because of their text.
std::vector<std::int64_t> stops_by_text(const std::vector<Token>& tokens);

}  // namespace loadstone::models::tokenizer
