#pragma once

#include <span>
#include <string_view>

#include "core/metadata_type.h"

namespace loadstone::models::gguf {

/// The types in which llama.cpp takes a metadata key, with the usual one first. Empty for a key
/// that it does not know. `architecture` is the name that the keys of the model begin with.
std::span<const MetadataType> types_of_key(std::string_view key, std::string_view architecture);

}  // namespace loadstone::models::gguf
