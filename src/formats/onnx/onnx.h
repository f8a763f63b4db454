#pragma once

#include "formats/format.h"

// A protobuf `ModelProto`. Its tensors are the initializers and the constants of its graphs.

namespace loadstone::formats::onnx {

bool recognizes(const Source& source, std::string_view head);
Header parse(const ParseInput& input);

}  // namespace loadstone::formats::onnx
