#pragma once

#include <map>
#include <string>

#include "formats/format.h"
#include "formats/pytorch/distributed.h"
#include "formats/pytorch/document.h"

namespace loadstone::formats::pytorch {

/// Adds every array of the document to the header, under each dotted path that leads to it from
/// `prefix`. A reference back to a container that is being walked is not followed.
///
/// With `places`, the local shards of a distributed tensor get that tensor's name, and their places
/// go there, by their indices in the header. Without it, such a tensor is an object like any other,
/// and the header gets a warning.
void flatten(const Document& document, const std::string& prefix, const ParseInput& input,
             Budget& budget, Header& header, std::map<std::size_t, PlaceInWhole>* places = nullptr);

}  // namespace loadstone::formats::pytorch
