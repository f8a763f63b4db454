#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "loadstone/error.h"

namespace loadstone {

template <class... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(code, fmt::format(format, std::forward<Args>(args)...));
}

/// Rethrows `error` with `place` in front of its text.
[[noreturn]] void fail_at(std::string_view place, const Error& error);

/// False for a failure of the machine or the network, after which the same call may well succeed.
bool is_about_the_input(ErrorCode code);

/// Throws `LimitExceeded` if `value` is above `limit`. `option` is the field of `Limits`.
void check_limit(std::string_view place, std::string_view what, std::uint64_t value,
                 std::uint64_t limit, std::string_view option);

/// `4,976,698,672`
std::string grouped(std::uint64_t number);

/// Text from a file, made fit for a message: in quotes, escaped, and cut if it is very long.
std::string in_quotes(std::string_view text);

/// `; did you mean "x" or "y"?` for the nearest of `names`, or nothing if none is near.
std::string did_you_mean(std::string_view name, std::span<const std::string_view> names);

/// `a, b or c`
std::string alternatives(std::span<const std::string> texts);

/// How many names a message gives where the reader must act on each.
inline constexpr std::size_t kMostNamed = 1000;

/// Each `in_quotes`, joined by commas. Past `most` of them, the rest are counted.
std::string listed(std::span<const std::string> texts, std::size_t most = 20);
/// The same for tensors' names. If they are many, those that differ only in numbers share an item.
std::string listed_folded(std::span<const std::string> names, std::size_t most = 20);

}  // namespace loadstone
