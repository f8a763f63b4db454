#pragma once

#include <cstdint>
#include <string_view>

#include "formats/format.h"

namespace loadstone::formats {

/// The one check of what any parser found: limits, sizes against shapes, ranges against the source
/// and each other. It sorts the tensors by position. Later code trusts what has passed.
void validate(const Source& source, Header& header, const Limits& limits);

// For parsers, so that every format words these alike.

/// Call it before reserving the dimensions.
void check_rank(const Source& source, std::string_view tensor, std::uint64_t rank,
                const Limits& limits);
/// `claim` leads up to the size: `the header describes`.
[[noreturn]] void fail_truncated(const Source& source, std::string_view claim, std::uint64_t size);
[[noreturn]] void fail_malformed(const Source& source, const TensorInfo& tensor,
                                 std::string_view fault);

}  // namespace loadstone::formats
