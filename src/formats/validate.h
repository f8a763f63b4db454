#pragma once

#include <cstdint>
#include <string_view>

#include "formats/format.h"

namespace loadstone::formats {

/// The one check of what any parser found: limits, sizes against shapes, and ranges against their
/// sources and each other. The first source is the one that was parsed. It gives each tensor a
/// location where it can, and returns the layouts that say more. Later code trusts what has passed.
Layouts validate(std::span<const std::shared_ptr<const Source>> sources, Header& header,
                 const Limits& limits);

// For parsers, so that every format words these alike.

/// Call it before reserving the dimensions.
void check_rank(const Source& source, std::string_view tensor, std::uint64_t rank,
                const Limits& limits);
/// `what` is the thing that nests: `the pickle`.
void check_nesting(const Source& source, std::string_view what, std::uint64_t depth,
                   const Limits& limits);
/// `claim` leads up to the size: `the header describes`.
[[noreturn]] void fail_truncated(const Source& source, std::string_view claim, std::uint64_t size);
[[noreturn]] void fail_malformed(const Source& source, const TensorInfo& tensor,
                                 std::string_view fault);

}  // namespace loadstone::formats
