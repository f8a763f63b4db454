#pragma once

#include <iosfwd>
#include <memory>

#include "loadstone/io.h"

namespace loadstone::io {

/// From the stream's present position to its end. Throws if it cannot seek.
std::shared_ptr<const Source> stream_source(std::istream& stream);

/// Never seeks: a stream in append mode says that it has, and has not.
std::shared_ptr<Sink> stream_sink(std::ostream& stream);

}  // namespace loadstone::io
