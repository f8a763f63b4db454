#pragma once

#include <map>
#include <string>

#include "models/model.h"
#include "ops/lora/contents.h"

// The adapters that llama.cpp's `--lora` takes. Their tensors are named for those of a GGUF model,
// and their rows and columns are in that model's order.

namespace loadstone::lora {

inline constexpr const char* kGgufAdapterType = "adapter.type";
inline constexpr const char* kGgufAdapterAlpha = "adapter.lora.alpha";
inline constexpr std::string_view kGgufFactorA = ".weight.lora_a";
inline constexpr std::string_view kGgufFactorB = ".weight.lora_b";

/// As the readers in layouts.h.
void read_gguf_adapter(const Catalog& tensors, AdapterContents& contents);

/// Its updates, with the names and the order of values that this model has. Throws if the model is
/// of another architecture.
std::map<std::string, Update> gguf_updates_for(const models::Model& model,
                                               const AdapterContents& adapter);

/// Whether GGUF has the row's weight as one matrix, or as two that share its columns.
bool has_gguf_factors(const models::TensorRow& row);

}  // namespace loadstone::lora
