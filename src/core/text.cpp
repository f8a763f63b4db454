#include "loadstone/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <re2/re2.h>

#include <array>
#include <cmath>

#include "core/messages.h"
#include "core/strings.h"
#include "loadstone/device.h"
#include "loadstone/display.h"
#include "loadstone/options.h"

namespace loadstone {
namespace {

constexpr auto kIoModeNames = std::to_array<std::string_view>({"auto", "read", "direct", "map"});

}  // namespace

std::string_view version() noexcept { return LOADSTONE_VERSION; }

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

std::uint64_t parse_size(std::string_view text) {
  static const RE2 pattern(R"(\s*(\d+(?:\.\d+)?)\s*(?:([kmgt])(i)?)?b?\s*)");
  double number = 0;
  std::string prefix;
  std::string binary;
  if (RE2::FullMatch(to_lower(text), pattern, &number, &prefix, &binary)) {
    const std::size_t power = prefix.empty() ? 0 : std::string_view("kmgt").find(prefix) + 1;
    const double bytes = std::round(number * std::pow(binary.empty() ? 1000 : 1024, power));
    if (bytes < 0x1p63) return static_cast<std::uint64_t>(bytes);
  }
  fail(ErrorCode::InvalidArgument, "{} is not a size; write it as 4096, 500MB or 1.5GiB",
       in_quotes(text));
}

Device parse_device(std::string_view name) {
  static const RE2 numbered(R"(cuda:(\d+))");
  const std::string lower = to_lower(name);
  if (lower == "cpu") return {};
  Device device{.kind = DeviceKind::Cuda};
  if (lower == "cuda" || RE2::FullMatch(lower, numbered, &device.index)) return device;
  fail(ErrorCode::InvalidArgument, "unknown device {}; write cpu, cuda or cuda:N", in_quotes(name));
}

std::string to_string(Device device) {
  return device.kind == DeviceKind::Cpu ? "cpu" : fmt::format("cuda:{}", device.index);
}

IoMode parse_io_mode(std::string_view name) {
  for (std::size_t i = 0; i < kIoModeNames.size(); ++i) {
    if (kIoModeNames[i] == to_lower(name)) return static_cast<IoMode>(i);
  }
  fail(ErrorCode::InvalidArgument, "unknown io mode {}{}", in_quotes(name),
       detail::among_choices(name, "modes", kIoModeNames));
}

std::string_view to_string(IoMode mode) { return kIoModeNames.at(static_cast<std::size_t>(mode)); }

}  // namespace loadstone
