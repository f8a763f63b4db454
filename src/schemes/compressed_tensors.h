#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "schemes/scheme.h"

// What the decoder and the encoder of compressed-tensors share.

namespace loadstone::schemes {

// The modes are the library's own names for its formats.
inline constexpr std::string_view kPackedIntegers = "pack-quantized";
inline constexpr std::string_view kPackedNvfp4 = "nvfp4-pack-quantized";
inline constexpr std::string_view kPackedMxfp4 = "mxfp4-pack-quantized";

/// The tensor `weight_shape`.
StepPtr weight_shape_step(const Shape& shape);

std::vector<std::string> compressed_tensors_types();
/// Whether this type of `Checkpoint::quantize` is one of those.
bool is_compressed_tensors_type(std::string_view type);
/// The one of those that gives this layout, if any does.
std::optional<std::string_view> compressed_tensors_type_of(const Scaling& layout);
std::unique_ptr<Encoder> make_compressed_tensors_encoder(std::size_t type,
                                                         const EncoderRequest& request);

}  // namespace loadstone::schemes
