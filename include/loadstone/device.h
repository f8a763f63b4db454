#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "loadstone/cxx20.h"
#include "loadstone/export.h"

namespace loadstone {

/// More kinds will come. CUDA memory belongs to its device's primary context, which is also the one
/// that the CUDA runtime and torch use.
enum class DeviceKind : std::uint8_t { Cpu = 0, Cuda = 1 };

struct Device {
  DeviceKind kind = DeviceKind::Cpu;
  int index = 0;

  bool operator==(const Device&) const = default;
};

/// Takes `cpu`, `cuda` or `cuda:N`.
LOADSTONE_API Device parse_device(std::string_view name);
LOADSTONE_API std::string to_string(Device device);

}  // namespace loadstone
