#pragma once

#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "boundary.h"
#include "loadstone/loadstone.h"

// The handles that several files use, and C's values as the library's.

struct loadstone_checkpoint {
  explicit loadstone_checkpoint(loadstone::Checkpoint opened);

  const loadstone::Checkpoint checkpoint;
  const std::string format;
  std::vector<const loadstone::Metadata::value_type*> metadata;
};

struct loadstone_tensor {
  const loadstone::Tensor tensor;
};

struct loadstone_iterator {
  loadstone::Stream<loadstone::NamedTensor> stream;
  std::string name{};  ///< Of the last that was handed over.
};

namespace loadstone::capi {

inline const Checkpoint& inside(const loadstone_checkpoint* handle) {
  return required(handle, "checkpoint").checkpoint;
}
inline const Tensor& inside(const loadstone_tensor* handle) {
  return required(handle, "tensor").tensor;
}

inline const loadstone_value* borrowed_value(const MetadataValue& value) {
  return reinterpret_cast<const loadstone_value*>(&value);
}

DType to_dtype(loadstone_dtype dtype);
/// Nothing for `LOADSTONE_DTYPE_UNKNOWN`.
std::optional<DType> to_optional_dtype(loadstone_dtype dtype);
Device to_device(loadstone_device device);
Shape to_shape(const std::int64_t* lengths, std::int32_t rank);
Slices to_slices(const loadstone_range* ranges, std::size_t count);
TensorMap to_tensors(const char* const* names, const loadstone_tensor* const* tensors,
                     std::size_t count);
unsigned to_threads(std::uint64_t threads);
ProgressCallback to_progress(loadstone_progress_fn progress, void* user);
WarningCallback to_callback(loadstone_warning_fn report, void* user);
OpenOptions to_options(const loadstone_open_options* given);
DequantizeOptions to_options(const loadstone_dequantize_options* given);
QuantizeOptions to_options(const loadstone_quantize_options* given);
LoadOptions to_options(const loadstone_load_options* given);
SaveOptions to_options(const loadstone_save_options* given, const Checkpoint& checkpoint);

/// Fills the three fields that the options of quantising and of converting both have.
void fill_ggml_options(auto& options, const auto& c) {
  if (c.imatrix != nullptr) options.imatrix = detail::path_from_utf8(c.imatrix);
  const auto globs = texts(c.tensor_type_globs, c.tensor_type_count, "a glob of tensor_type");
  const auto types = texts(c.tensor_type_names, c.tensor_type_count, "a type of tensor_type");
  for (std::size_t i = 0; i < c.tensor_type_count; ++i) {
    options.tensor_type.push_back({globs[i], types[i]});
  }
  if (c.size_bytes != 0) options.size = c.size_bytes;
}

/// Describes one of `infos` in the caller's struct, which borrows from it.
void give_info_at(std::span<const TensorInfo> infos, std::size_t index, loadstone_tensor_info* out);

/// Hands the tensors over one by one, keeping none.
Stream<NamedTensor> draining(TensorMap tensors);

}  // namespace loadstone::capi
