#include "formats/format.h"

#include <simdjson.h>

#include <algorithm>
#include <array>
#include <numeric>

#include "core/messages.h"
#include "core/strings.h"
#include "formats/gguf/gguf.h"
#include "formats/numpy/numpy.h"
#include "formats/onnx/onnx.h"
#include "formats/pytorch/pytorch.h"
#include "formats/safetensors/safetensors.h"
#include "loadstone/display.h"

namespace loadstone::formats {
namespace {

constexpr auto kOtherWeightsExtensions = std::to_array<std::string_view>(
    {".ggml", ".h5", ".hdf5", ".keras", ".msgpack", ".ot", ".pb", ".tflite", ".pkl", ".pdparams"});

}  // namespace

// Safetensors has no signature, and its first bytes may be another format's.
std::span<const Format> all_formats() {
  static const std::vector<Format> table{
      {.name = "safetensors",
       .extensions = {".safetensors"},
       .recognizes = safetensors::recognizes,
       .parse = safetensors::parse,
       .make_encoder = safetensors::make_encoder,
       .name_in_folder = "model.safetensors",
       .sharding = Sharding::Indexed,
       .holds_metadata = safetensors::holds_metadata},
      {.name = "gguf",
       .extensions = {".gguf"},
       .recognizes = gguf::recognizes,
       .parse = gguf::parse,
       .make_encoder = gguf::make_encoder,
       .sharding = Sharding::Numbered,
       .holds_metadata = gguf::holds_metadata},
      {.name = "pytorch",
       .extensions = {".pt", ".pth", ".bin", ".ckpt"},
       .recognizes = pytorch::recognizes,
       .parse = pytorch::parse,
       .make_encoder = pytorch::make_encoder,
       .name_in_folder = "pytorch_model.bin",
       .sharding = Sharding::Indexed},
      {.name = "npy",
       .extensions = {".npy"},
       .recognizes = npy::recognizes,
       .parse = npy::parse,
       .make_encoder = npy::make_encoder},
      {.name = "npz",
       .extensions = {".npz"},
       .recognizes = npz::recognizes,
       .parse = npz::parse,
       .make_encoder = npz::make_encoder,
       .compresses = true},
      {.name = "onnx",
       .extensions = {".onnx"},
       .recognizes = onnx::recognizes,
       .parse = onnx::parse},
  };
  return table;
}

const Format& format_named(std::string_view name) {
  const std::string lower = to_lower(name);
  std::vector<std::string_view> known;
  for (const Format& format : all_formats()) {
    if (format.name == lower || std::ranges::count(format.extensions, '.' + lower) != 0) {
      return format;
    }
    known.push_back(format.name);
  }
  fail(ErrorCode::InvalidArgument, "unknown format {}{}", in_quotes(name),
       detail::among_choices(name, "formats", known));
}

bool is_weights_extension(std::string_view extension) {
  const std::string lower = to_lower(extension);
  return std::ranges::count(kOtherWeightsExtensions, lower) != 0 ||
         std::ranges::any_of(all_formats(), [&](const Format& format) {
           return std::ranges::count(format.extensions, lower) != 0;
         });
}

std::vector<std::size_t> given_order(std::size_t count) {
  std::vector<std::size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

void require_utf8_name(const TensorInfo& tensor) {
  if (simdjson::validate_utf8(tensor.name)) return;
  fail(ErrorCode::Unsupported, "tensor {}: its name is not UTF-8; rename it",
       in_quotes(tensor.name));
}

Warning one_rank_warning(std::string_view file) {
  return {WarningCode::Ignored,
          fmt::format("{}: it holds only one rank's part of its tensors; open the folder that has "
                      "all the ranks' files",
                      file)};
}

void fail_dtype_not_held(std::string_view format, const TensorInfo& tensor) {
  fail(ErrorCode::Unsupported, "tensor {}: {} cannot hold dtype {}; cast it first",
       in_quotes(tensor.name), format, tensor.dtype_name());
}

}  // namespace loadstone::formats
