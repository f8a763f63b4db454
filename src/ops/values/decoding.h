#pragma once

#include <string>

#include "loadstone/dtype.h"

namespace loadstone::ops {

/// The clause that messages use for a dtype of which `is_decoded` is false.
std::string not_decoded_text(DType dtype);

}  // namespace loadstone::ops
