#pragma once

#include <optional>
#include <string>

#include "formats/pytorch/pickle.h"

namespace loadstone::formats::pytorch {

/// A dict's key as a part of a name. Nothing for an object that only its identity tells apart.
std::optional<std::string> key_text(const pickle::Value& key);

}  // namespace loadstone::formats::pytorch
