#pragma once

#include <span>

#include "loadstone/metadata.h"
#include "schemes/ggml/importance_file.h"
#include "schemes/ggml/mixes.h"

// What a GGUF model's metadata says of how it was quantised.

namespace loadstone::schemes {

/// The key under which a GGUF model names the dtype, or the mix, of most of its weights.
inline constexpr const char* kGgufFileType = "general.file_type";

/// Names the result of a plan, if the metadata is a GGUF model's. `mix` and `importance` may be
/// null.
void describe_plan(Metadata& metadata, std::span<const PlannedTensor> plan, const Mix* mix,
                   const ImportanceFile* importance);

/// Every key that `describe_plan` may set, with its longest value.
Metadata longest_plan_description(bool has_importance);

/// Names the dtype of a GGUF model that is mostly unquantised. A mix of blocks keeps its name.
void set_plain_file_type(Metadata& metadata, std::span<const TensorInfo> tensors);

/// If none of the tensors is quantised, drops what the source says of an importance matrix. A key
/// that the caller has changed stays.
void drop_outdated_importance_keys(Metadata& metadata, const Metadata& of_source,
                                   std::span<const TensorInfo> tensors);

}  // namespace loadstone::schemes
