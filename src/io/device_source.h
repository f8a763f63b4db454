#pragma once

#include "loadstone/io.h"

namespace loadstone::io {

/// Memory across a bus. Each read waits for a round trip, however few its bytes.
class DeviceSource : public Source {};

}  // namespace loadstone::io
