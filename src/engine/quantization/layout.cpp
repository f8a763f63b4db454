// Which values each scale covers, from the shapes and the config.

#include <algorithm>
#include <bit>

#include "core/messages.h"
#include "engine/quantization/mlx.h"
#include "engine/quantization/scaled_weight.h"
#include "loadstone/text.h"

namespace loadstone::engine {
namespace {

using formats::Role;
using formats::Settings;

constexpr std::int64_t kLargestSetting = std::int64_t{1} << 30;

[[noreturn]] void fail_misfit(const ScaledWeight& weight, std::string_view what, const Step& part) {
  fail(ErrorCode::Malformed, "it is {} {} ({}), which its {} do not fit: {} {}", weight.type().name,
       to_string(weight.shape()), weight.recipe().scheme, what, part.type().name,
       to_string(part.shape()));
}

/// A multimodal model may describe its quantisation in its text model's config.
std::optional<Settings> quantization_settings(const ScaledWeight& weight) {
  const std::optional<Settings> config = weight.recipe().origin->config();
  if (!config) return std::nullopt;
  for (const Settings& model : {*config, (*config)["text_config"]}) {
    for (const char* key : {"quantization", "quantization_config"}) {
      if (model[key].is_object()) return model[key];
    }
  }
  return std::nullopt;
}

struct Packing {
  std::int64_t bits;
  std::int64_t group;

  bool operator==(const Packing&) const = default;
};

/// What a layer's own settings leave out is MLX's default, and not the model's setting.
std::optional<Packing> configured_packing(const ScaledWeight& weight) {
  std::optional<Settings> settings = quantization_settings(weight);
  if (!settings) return std::nullopt;
  if (Settings own = (*settings)[module_of(weight.recipe().name)]; own.is_object()) settings = own;
  return Packing{
      (*settings)["bits"].integer(1, kLargestSetting).value_or(mlx::kDefaultBits),
      (*settings)["group_size"].integer(1, kLargestSetting).value_or(mlx::kDefaultGroup)};
}

Packing affine_packing(const ScaledWeight& weight, std::int64_t group_bits, std::int64_t group) {
  std::vector<Packing> fitting;
  for (const int bits : mlx::kAffineBits) {
    for (const std::int64_t size : mlx::kAffineGroups) {
      if (bits * size == group_bits) fitting.push_back({bits, size});
    }
  }
  if (fitting.empty()) fail_misfit(weight, "scales", *weight.part(Role::Scales));
  if (fitting.size() == 1) return fitting.front();
  const std::optional<Packing> configured = configured_packing(weight);
  if (configured && std::ranges::count(fitting, *configured) != 0) return *configured;
  const auto given = std::ranges::find(fitting, group, &Packing::group);
  if (given != fitting.end()) return *given;
  std::string choices;
  for (const auto& [bits, size] : fitting) {
    choices += fmt::format("{}{} bits in groups of {}", choices.empty() ? "" : ", or ", bits, size);
  }
  fail(ErrorCode::Unsupported,
       "its shapes (MLX) fit {}, and {}; give the right group size to dequantize", choices,
       configured ? "the config says otherwise" : "no config.json says which");
}

bool begins_with(const Shape& shape, const Shape& start) {
  return start.size() <= shape.size() && std::equal(start.begin(), start.end(), shape.begin());
}

void check_global_scale(const ScaledWeight& weight, const Scaling& layout) {
  const StepPtr global = weight.part(Role::GlobalScale);
  if (!global) return;
  const bool is_per_matrix = global->shape().size() + 2 == layout.shape.size() &&
                             begins_with(layout.shape, global->shape());
  if (layout.mode != "nvfp4" || global->type().kind != DTypeKind::Float ||
      (element_count(global->shape()) != 1 && !is_per_matrix)) {
    fail_misfit(weight, "global scales", *global);
  }
}

Scaling mlx_layout(const ScaledWeight& weight, std::int64_t group_size) {
  const Step& scales = *weight.part(Role::Scales);
  const StepPtr biases = weight.part(Role::Biases);
  const Shape& words = weight.shape();
  if (words.empty() || element_count(words) == 0 || scales.shape().size() != words.size() ||
      !begins_with(scales.shape(), {words.begin(), words.end() - 1}) ||
      scales.shape().back() == 0 || words.back() % scales.shape().back() != 0) {
    fail_misfit(weight, "scales", scales);
  }
  const std::int64_t group_bits = words.back() / scales.shape().back() * mlx::kWordBits;
  Scaling layout{.mode = "affine", .shape = words, .block = Shape(words.size(), 1)};
  Packing packing{};
  if (scales.dtype() == DType::U8 && !biases) {
    const auto* mode = std::ranges::find(mlx::kFloatModes, group_bits,
                                         [](const auto& each) { return each.bits * each.group; });
    if (mode == mlx::kFloatModes.end()) fail_misfit(weight, "scales", scales);
    layout.mode = mode->name;
    packing = {mode->bits, mode->group};
  } else {
    if (scales.type().kind != DTypeKind::Float) fail_misfit(weight, "scales", scales);
    if (!biases) fail(ErrorCode::Malformed, "it has MLX's affine scales, and no biases");
    if (biases->shape() != scales.shape() || biases->type().kind != DTypeKind::Float) {
      fail_misfit(weight, "biases", *biases);
    }
    packing = affine_packing(weight, group_bits, group_size);
  }
  layout.bits = static_cast<int>(packing.bits);
  layout.shape.back() = scales.shape().back() * packing.group;
  layout.block.back() = packing.group;
  check_global_scale(weight, layout);
  return layout;
}

/// The config's blocks for the last two axes, in transformers' spelling or compressed-tensors'.
Shape configured_blocks(const ScaledWeight& weight) {
  const std::optional<Settings> settings = quantization_settings(weight);
  if (!settings) return {};
  Settings sizes = (*settings)["weight_block_size"];
  if (!sizes.is_set())
    sizes = (*settings)["config_groups"]["group_0"]["weights"]["block_structure"];
  Shape blocks;
  for (const Settings& size : sizes.items()) {
    blocks.push_back(size.integer(1, kLargestSetting).value_or(1));
  }
  return blocks;
}

/// How many of `length` values share each of `count` scales, or 0 if that cannot be told.
std::int64_t block_length(std::int64_t length, std::int64_t count, std::int64_t configured) {
  constexpr std::int64_t kUsualBlock = 128;
  const auto fits = [&](std::int64_t block) { return (length + block - 1) / block == count; };
  if (count == 1) return std::max<std::int64_t>(length, 1);
  if (count == length) return 1;
  if (configured != 0 && fits(configured)) return configured;
  if (count == 0 || length % count != 0) return fits(kUsualBlock) ? kUsualBlock : 0;
  // 192 values with 2 scales may be 96 and 96, or 128 and 64.
  return length / count != kUsualBlock && fits(kUsualBlock) ? 0 : length / count;
}

Scaling fp8_layout(const ScaledWeight& weight) {
  const auto& parts = weight.recipe().parts;
  if (weight.part(Role::Other) ||
      std::ranges::count(parts, Role::Scales, &ScaledWeight::Part::role) > 1) {
    fail(ErrorCode::Unsupported,
         "it is scaled FP8 with zero points, group indices or a second scale, which this version "
         "does not decode; leave it in its stored dtype");
  }
  const Step& scales = *weight.part(Role::Scales);
  const Shape& shape = weight.shape();
  Shape counts = element_count(scales.shape()) == 1 ? Shape{} : scales.shape();
  // Scales of a lower rank go with the first axes. ONNX names the axis in its graph.
  const bool has_axes =
      counts.size() == shape.size() || counts.empty() ||
      (begins_with(shape, counts) && weight.recipe().origin->description.format != "onnx");
  if (!has_axes || (scales.type().kind != DTypeKind::Float && scales.dtype() != DType::U8)) {
    fail_misfit(weight, "scales", scales);
  }
  counts.resize(shape.size(), 1);
  const Shape configured =
      counts.size() < 2 || element_count(counts) == 1 ? Shape{} : configured_blocks(weight);
  Scaling layout{.mode = "fp8", .bits = 8, .shape = shape};
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    const std::size_t from_end = shape.size() - axis;
    const std::int64_t given =
        from_end <= configured.size() ? configured[configured.size() - from_end] : 0;
    layout.block.push_back(block_length(shape[axis], counts[axis], given));
    if (layout.block.back() != 0) continue;
    fail(ErrorCode::Unsupported,
         "it is {} (scaled FP8), and its scales {} do not tell the size of a block; it needs a "
         "config.json with a quantization_config.weight_block_size that fits",
         to_string(shape), to_string(scales.shape()));
  }
  return layout;
}

}  // namespace

Scaling layout_of(const ScaledWeight& weight, std::int64_t group_size) {
  if (weight.recipe().layout) return *weight.recipe().layout;
  return weight.recipe().scheme == formats::kMlx ? mlx_layout(weight, group_size)
                                                 : fp8_layout(weight);
}

}  // namespace loadstone::engine
