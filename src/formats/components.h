#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/contents.h"

// A folder with models in its subfolders, such as a diffusers pipeline, opens as one checkpoint.
// Each of those models is a component of it, and its tensors are named `SUBFOLDER.name`. A metadata
// key gets that prefix too, unless every component has the key with the same value.

namespace loadstone::formats {

/// The component whose prefix a tensor's name or a metadata key has. Of two, the longer one wins.
std::optional<std::size_t> component_of(std::span<const Component> components,
                                        std::string_view name);

/// The share of the whole's `metadata` that belongs to one component, without its prefix.
Metadata metadata_of_component(std::span<const Component> components, std::size_t index,
                               const Metadata& metadata);

/// Describes one component as if it had been opened alone. It keeps the sources of the whole, so
/// that its tensors' locations hold.
Description describe_component(const Description& whole, std::size_t index);

/// Gives each of `whole.components` its description, and the whole their metadata.
void set_component_descriptions(Description& whole, std::vector<Description> descriptions);

}  // namespace loadstone::formats
