#pragma once

#include "models/model.h"

namespace loadstone::ops {

/// llama.cpp computes with matrices of F16, BF16 and its blocks, and with anything else in F32.
/// Throws for a dtype that is no number of that kind. `name` is the tensor's in GGUF.
engine::StepPtr in_runnable_dtype(const engine::Catalog& catalog, std::size_t index,
                                  const std::string& name, models::WeightClass kind);

/// The tensors of a model in the standard layout, with llama.cpp's names and values. `text` is its
/// checkpoint without what GGUF leaves out, and has been checked against `sizes`.
engine::Entries gguf_tensors(const models::ModuleNames& names, const models::Hyperparameters& sizes,
                             const engine::Catalog& text);

}  // namespace loadstone::ops
