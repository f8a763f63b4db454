#pragma once

#include <string>
#include <vector>

#include "loadstone/cxx20.h"
#include "loadstone/export.h"

namespace loadstone::models {

/// A family of models that Loadstone knows. Every family converts to and from GGUF, binds by role,
/// takes a LoRA adapter and can be quantised.
struct Architecture {
  std::string name;   ///< What `ConvertOptions::architecture` takes: `qwen3_moe`.
  std::string title;  ///< As people write it: `Qwen3-MoE`.
  std::string kind;   ///< `dense`, `experts`, `hybrid`, `embedding` or `vision`. More may come.
  std::vector<std::string> model_types;  ///< The values of `model_type` in its `config.json`.
  std::string gguf;                      ///< Its `general.architecture` in llama.cpp.
  bool has_mmproj = false;        ///< Whether `ConvertOptions::mmproj` can write its vision tower.
  bool loads_as_decoder = false;  ///< Whether `load_decoder` takes it.
  bool tensor_parallel = false;   ///< Whether it has built-in rules for tensor parallelism.
};

/// Sorted by name.
LOADSTONE_API std::vector<Architecture> architectures();

}  // namespace loadstone::models
