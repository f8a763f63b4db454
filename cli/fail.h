#pragma once

#include <fmt/core.h>

#include <utility>

#include "loadstone/error.h"

namespace loadstone::cli {

/// `ErrorCode::InvalidArgument` means wrong usage.
template <class... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(code, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace loadstone::cli
