#pragma once

#include <memory>
#include <optional>
#include <string>

#include "remote/hub/location.h"
#include "remote/locate.h"

namespace loadstone::remote {

/// What an `hf://` URL, or an address on the Hub, names there. Nothing for any other URL or path.
std::optional<HubLocation> hub_location(const std::string& url);
io::Place hub_place(const HubLocation& location, Repositories* known);
std::shared_ptr<const io::Store> hub_bucket_store(const HubLocation& location);
/// From what follows `s3://`.
io::Place s3_place(const std::string& location);
/// From a whole http or https URL.
io::Place web_place(const std::string& url);

}  // namespace loadstone::remote
