#pragma once

#include <string>

#include "remote/locate.h"

namespace loadstone::remote {

/// From what follows `hf://`.
io::Place hub_place(const std::string& location, Repositories* known);
/// From what follows `s3://`.
io::Place s3_place(const std::string& location);
/// From a whole http or https URL.
io::Place web_place(const std::string& url);

}  // namespace loadstone::remote
