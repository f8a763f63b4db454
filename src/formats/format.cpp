#include "formats/format.h"

#include <algorithm>
#include <array>

#include "core/messages.h"
#include "core/strings.h"
#include "formats/safetensors/safetensors.h"

namespace loadstone::formats {
namespace {

constexpr auto kFormats = std::to_array<Format>({
    {"safetensors", ".safetensors", safetensors::recognizes, safetensors::parse,
     safetensors::make_encoder},
});

constexpr auto kWeightsExtensions = std::to_array<std::string_view>(
    {".safetensors", ".bin", ".pt", ".pth", ".ckpt", ".gguf", ".ggml", ".npy", ".npz", ".onnx",
     ".h5", ".hdf5", ".keras", ".msgpack", ".ot", ".pb", ".tflite", ".pkl", ".pdparams"});

}  // namespace

std::span<const Format> all_formats() { return kFormats; }

const Format& format_named(std::string_view name) {
  std::string known;
  for (const Format& format : kFormats) {
    if (format.name == to_lower(name)) return format;
    known.append(known.empty() ? "" : ", ").append(format.name);
  }
  fail(ErrorCode::InvalidArgument, "unknown format {}; the formats are: {}", in_quotes(name),
       known);
}

bool is_weights_extension(std::string_view extension) {
  return std::ranges::find(kWeightsExtensions, to_lower(extension)) != kWeightsExtensions.end();
}

}  // namespace loadstone::formats
