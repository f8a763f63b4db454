#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "loadstone/dtype.h"
#include "loadstone/export.h"

namespace loadstone {

/// `major.minor.patch` of the library that is running.
LOADSTONE_API std::string_view version() noexcept;

/// `[2048, 1024]`
LOADSTONE_API std::string to_string(const Shape& shape);

/// Bytes, from `4096`, `500MB` or `1.5GiB`. KB, MB, GB and TB are powers of 1000.
LOADSTONE_API std::uint64_t parse_size(std::string_view text);

}  // namespace loadstone
