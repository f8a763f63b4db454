#include "engine/delivery/device_conversion.h"

#include <algorithm>

namespace loadstone::engine {
namespace {

/// With more scales than one for this many values, too much of what crosses the link is scales.
constexpr std::int64_t kShortestScaleGroup = 32;
constexpr std::size_t kScalesAlignment = 64;

}  // namespace

std::optional<Tiling> device_conversion_tiling(const Step& step, const Box& box,
                                               const std::byte* out) {
  const std::optional<DeviceRecipe> recipe = step.device_recipe(box);
  if (!recipe || !kernels::converts_on_device(recipe->stored->dtype(), step.dtype()) ||
      !is_row_major(step.storage_order(), step.shape()) || step.is_sequential() ||
      reinterpret_cast<std::uintptr_t>(out) % device::kConversionAlignment != 0) {
    return std::nullopt;
  }
  const DTypeInfo& stored = recipe->stored->type();
  const std::int64_t group = recipe->scale_group;
  // Each of these is a power of two, so the largest is a multiple of the others.
  const std::int64_t unit = std::max<std::int64_t>(
      {static_cast<std::int64_t>(kernels::kRunValues), stored.block_elements, group});
  if ((group != 0 && group < kShortestScaleGroup) || box.back().count % unit != 0) {
    return std::nullopt;
  }
  const std::size_t unit_bytes =
      bytes_of(stored, unit) + (group == 0 ? 0 : unit / group * sizeof(float));
  const std::size_t units = (device::kConversionBytes - kScalesAlignment) / unit_bytes;
  return Tiling(shape_of(box), static_cast<std::int64_t>(units) * unit, unit);
}

void convert_on_device(const Step& step, const Box& tile, std::byte* out, device::Slab& slab,
                       std::size_t tag, Worker& worker) {
  const DeviceRecipe recipe = step.device_recipe(tile).value();
  recipe.stored->produce(recipe.box, slab.bytes(), worker);
  kernels::Conversion conversion{.from = recipe.stored->dtype(),
                                 .to = step.dtype(),
                                 .count = static_cast<std::uint32_t>(volume(tile)),
                                 .in = reinterpret_cast<const kernels::Byte*>(slab.bytes()),
                                 .out = reinterpret_cast<kernels::Byte*>(out)};
  if (recipe.scale_group != 0) {
    auto* scales = reinterpret_cast<float*>(
        slab.bytes() + round_up(recipe.stored->bytes(recipe.box), kScalesAlignment));
    recipe.write_scales(scales, worker);
    conversion.scales = scales;
    conversion.scale_group = static_cast<std::uint32_t>(recipe.scale_group);
  }
  slab.convert(conversion, tag);
}

}  // namespace loadstone::engine
