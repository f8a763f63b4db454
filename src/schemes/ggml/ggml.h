#pragma once

#include <span>
#include <string_view>

#include "loadstone/metadata.h"
#include "schemes/encoder.h"

// What llama.cpp asks of the dtypes of a GGUF model.

namespace loadstone::schemes {

/// The key by which metadata is that of a GGUF model, and names its architecture.
inline constexpr const char* kGgufArchitecture = "general.architecture";
/// The key under which a GGUF model names the dtype, or the mix, of most of its weights.
inline constexpr const char* kGgufFileType = "general.file_type";
/// What the keys begin with that name the importance matrix that a GGUF model was quantised with.
inline constexpr std::string_view kGgufImportancePrefix = "quantize.imatrix.";

inline bool is_importance_key(std::string_view key) {
  return key.starts_with(kGgufImportancePrefix);
}

/// Whether ggml computes with this tensor only if it is F32.
bool ggml_needs_f32(const TensorInfo& info, WeightClass kind);

/// Names the dtype of a GGUF model that is mostly unquantised. A mix of blocks keeps its name.
void set_plain_file_type(Metadata& metadata, std::span<const TensorInfo> tensors);

/// If none of the tensors is quantised, drops what the source says of an importance matrix. A key
/// that the caller has changed stays.
void drop_outdated_importance_keys(Metadata& metadata, const Metadata& of_source,
                                   std::span<const TensorInfo> tensors);

/// Whether this name of llama-quantize's is that of a floating-point dtype.
bool is_plain_ggml_type(std::string_view type);

/// Throws if this is the name of one of ggml's dtypes that nothing is quantised to.
void refuse_if_only_read(std::string_view type);

}  // namespace loadstone::schemes
