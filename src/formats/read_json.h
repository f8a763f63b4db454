#pragma once

#include <string>
#include <string_view>

#include "loadstone/io.h"
#include "loadstone/options.h"

namespace loadstone::formats {

/// The text of a JSON file. Parsing takes many times a text's size, so a long one is refused as
/// soon as what has been read of it nests too deeply, or has more values than `metadata_bytes` can
/// hold. The members of the root's `tensor_table` count as tensors instead.
std::string read_json(const Source& source, const Limits& limits,
                      std::string_view tensor_table = {});

}  // namespace loadstone::formats
