#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "loadstone/tensor_info.h"

namespace loadstone::formats {

/// Sets `quantization` on each weight that has scales beside it, and on those. A mark stays through
/// later views, so that filtering or renaming the scales away cannot make the weight look plain.
/// `find` gives the tensor of a name, or null.
void mark_quantized(std::span<TensorInfo> tensors,
                    const std::function<TensorInfo*(std::string_view)>& find);

}  // namespace loadstone::formats
