#pragma once

#include <string>

#include "formats/format.h"
#include "formats/pytorch/document.h"

namespace loadstone::formats::pytorch {

/// Adds every array of the document to the header, under each dotted path that leads to it from
/// `prefix`. A reference back to a container that is being walked is not followed.
void flatten(const Document& document, const std::string& prefix, const ParseInput& input,
             Budget& budget, Header& header);

}  // namespace loadstone::formats::pytorch
