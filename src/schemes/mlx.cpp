// MLX's weights: codes packed into U32 words, with a scale, and if affine a bias, for each group.

#include "schemes/mlx.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <nlohmann/json.hpp>

#include "core/messages.h"
#include "engine/steps/steps.h"
#include "engine/steps/tiling.h"
#include "kernels/cast.h"
#include "kernels/codes/codes.h"
#include "kernels/scaled/scaled.h"
#include "schemes/block_scales.h"
#include "schemes/config_entries.h"
#include "schemes/mlx_repack.h"
#include "schemes/packed_codes.h"
#include "schemes/weight_cut.h"

namespace loadstone::schemes {
namespace {

using namespace engine;
using formats::Json;
using formats::member;
using formats::Settings;

constexpr std::int64_t kLargestSetting = std::int64_t{1} << 30;

constexpr std::array kAffineBits{2, 3, 4, 5, 6, 8};
constexpr std::array<std::int64_t, 3> kAffineGroups{32, 64, 128};
constexpr int kDefaultBits = 4;
constexpr std::int64_t kDefaultGroup = 64;

/// A mode whose codes are floats, and whose scales are FP8 under the dtype U8.
struct FloatMode {
  std::string_view name;
  int bits;
  std::int64_t group;
  DType scales;
};

constexpr std::array<FloatMode, 3> kFloatModes{{{"mxfp4", 4, 32, DType::F8_E8M0},
                                                {"nvfp4", 4, 16, DType::F8_E4M3},
                                                {"mxfp8", 8, 32, DType::F8_E8M0}}};

/// nvfp4's global scale counts in the largest FP8 value times the largest FP4 value.
constexpr float kGlobalScaleUnit = 448 * 6;

// The layout.

struct Packing {
  std::int64_t bits;
  std::int64_t group;

  bool operator==(const Packing&) const = default;
};

/// What a layer's own settings leave out is MLX's default, and not the model's setting.
std::optional<Packing> configured_packing(const ScaledWeight& weight) {
  std::optional<Settings> settings = weight.declarations().settings();
  if (!settings) return std::nullopt;
  if (Settings own = (*settings)[module_of(weight.parts().name)]; own.is_object()) settings = own;
  return Packing{(*settings)["bits"].integer(1, kLargestSetting).value_or(kDefaultBits),
                 (*settings)["group_size"].integer(1, kLargestSetting).value_or(kDefaultGroup)};
}

Packing affine_packing(const ScaledWeight& weight, std::int64_t group_bits, std::int64_t group) {
  std::vector<Packing> fitting;
  for (const int bits : kAffineBits) {
    for (const std::int64_t size : kAffineGroups) {
      if (bits * size == group_bits) fitting.push_back({bits, size});
    }
  }
  if (fitting.empty()) weight.refuse_part("scales", *weight.part(PartRole::Scales));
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

void check_global_scale(const ScaledWeight& weight, const Scaling& layout) {
  const StepPtr global = weight.part(PartRole::GlobalScale);
  if (!global) return;
  const bool is_per_matrix = global->shape().size() + 2 == layout.shape.size() &&
                             begins_with(layout.shape, global->shape());
  if (layout.mode != "nvfp4" || global->type().kind != DTypeKind::Float ||
      (element_count(global->shape()) != 1 && !is_per_matrix)) {
    weight.refuse_part("global scales", *global);
  }
}

Scaling mlx_layout(const ScaledWeight& weight, std::int64_t group_size) {
  const Step& scales = *weight.part(PartRole::Scales);
  const StepPtr biases = weight.part(PartRole::Biases);
  const Shape& words = weight.shape();
  if (words.empty() || element_count(words) == 0 || scales.shape().size() != words.size() ||
      !begins_with(scales.shape(), {words.begin(), words.end() - 1}) ||
      scales.shape().back() == 0 || words.back() % scales.shape().back() != 0) {
    weight.refuse_part("scales", scales);
  }
  const std::int64_t group_bits = words.back() / scales.shape().back() * kWordBits;
  Scaling layout{.mode = "affine", .shape = words, .block = Shape(words.size(), 1)};
  Packing packing{};
  if (scales.dtype() == DType::U8 && !biases) {
    const auto mode = std::ranges::find(kFloatModes, group_bits,
                                        [](const auto& each) { return each.bits * each.group; });
    if (mode == kFloatModes.end()) weight.refuse_part("scales", scales);
    layout.mode = mode->name;
    packing = {mode->bits, mode->group};
  } else {
    if (scales.type().kind != DTypeKind::Float) weight.refuse_part("scales", scales);
    if (!biases) fail(ErrorCode::Malformed, "it has MLX's affine scales, and no biases");
    if (biases->shape() != scales.shape() || biases->type().kind != DTypeKind::Float) {
      weight.refuse_part("biases", *biases);
    }
    packing = affine_packing(weight, group_bits, group_size);
  }
  layout.bits = static_cast<int>(packing.bits);
  layout.shape.back() = scales.shape().back() * packing.group;
  layout.block.back() = packing.group;
  check_global_scale(weight, layout);
  return layout;
}

// Decoding and cutting.

/// MLX's packed codes. Takes boxes of whole groups only. Without biases, the codes are floats.
class Unpacked final : public DerivedStep {
 public:
  Unpacked(const StepPtr& words, const Scaling& layout, StepPtr scales, StepPtr biases)
      : DerivedStep(DType::F32, layout.shape,
                    biases ? std::vector{words, scales, biases} : std::vector{words, scales}),
        bits_(layout.bits),
        group_(layout.block.back()),
        scales_(std::move(scales)),
        biases_(std::move(biases)) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    const kernels::scaled::Kernels& kernels = kernels::scaled::kernels();
    const auto group = static_cast<std::size_t>(group_);
    Scratch for_scales(worker);
    Scratch for_biases(worker);
    Scratch for_codes(worker);
    in_pieces(*this, box, out, kCacheTileFloats, group_, [&](const Box& piece, std::byte* to) {
      const Box groups = with_last_axis_scaled(piece, 1, group_);
      const float* scales = produce_floats(*scales_, groups, worker, for_scales);
      const float* biases =
          biases_ ? produce_floats(*biases_, groups, worker, for_biases) : nullptr;
      const std::byte* codes = fetch(input(), words_for(piece), worker, for_codes);
      if (biases != nullptr) {
        kernels.decode_affine({bits_, group}, codes, scales, biases, to, volume(piece));
      } else if (bits_ == 4) {
        kernels.decode_fp4(group, codes, scales, to, volume(piece));
      } else {
        kernels::find_cast(DType::F8_E4M3, DType::F32)(codes, to, volume(piece));
        kernels::codes::kernels().multiply(group, scales, to, volume(piece));
      }
    });
  }

  std::optional<Extent> extent(const Box& box) const override {
    return changed(input().extent(words_for(box)));
  }

  std::size_t widest_value() const override {
    return std::max<std::uint64_t>(sizeof(float),
                                   divide_up(input().widest_value() * bits_, kWordBits));
  }

 private:
  Box words_for(const Box& box) const { return with_last_axis_scaled(box, bits_, kWordBits); }

  int bits_;
  std::int64_t group_;
  StepPtr scales_;
  StepPtr biases_;
};

StepPtr with_global_scale(const StepPtr& scales, const StepPtr& global) {
  if (!global) return scales;
  const StepPtr in_units = scaled_per_matrix_step(scales_in_f32(global),
                                                  constant_step(kGlobalScaleUnit), Scale::Divides);
  return scaled_per_matrix_step(scales, in_units, Scale::Multiplies);
}

StepPtr decode_mlx(const StepPtr& weight, const Scaling& layout) {
  const ScaledWeight& parts = *ScaledWeight::of(weight);
  StepPtr scales = parts.part(PartRole::Scales);
  StepPtr biases = parts.part(PartRole::Biases);
  if (biases) {
    scales = scales_in_f32(scales);
    biases = scales_in_f32(biases);
  } else {
    const auto& mode = *std::ranges::find(kFloatModes, layout.mode, &FloatMode::name);
    scales =
        with_global_scale(scales_in_f32(scales, mode.scales), parts.part(PartRole::GlobalScale));
  }
  return from_whole_blocks_step(std::make_shared<Unpacked>(weight, layout, scales, biases),
                                layout.block.back());
}

StepPtr cut_mlx(const StepPtr& weight, const Scaling& layout, std::size_t axis,
                const Portion& portion) {
  WeightCut cut(weight, layout, axis, portion);
  cut.cut(PartRole::Scales, {axis, 1, layout.block[axis]});
  cut.cut(PartRole::Biases, {axis, 1, layout.block[axis]});
  const bool is_packed = axis + 1 == layout.shape.size();
  return std::move(cut).with_codes(is_packed ? StoredAxis{axis, layout.bits, kWordBits}
                                             : StoredAxis{axis});
}

// Encoding.

enum class AffinePart : std::uint8_t { Words, Scales, Biases };

/// Takes boxes of whole groups only, whose last axis has a step of 1.
class EncodedAffine final : public DerivedStep {
 public:
  EncodedAffine(const StepPtr& values, const Scaling& layout, AffinePart part)
      : DerivedStep(part == AffinePart::Words ? DType::U32 : DType::F32,
                    shape_of(with_last_axis_scaled(whole(values->shape()), per_group(layout, part),
                                                   layout.block.back())),
                    values),
        part_(part),
        bits_(layout.bits),
        group_(layout.block.back()),
        per_group_(per_group(layout, part)) {
    for_each_step(values, [this](const StepPtr& step) {
      is_encoded_again_ |= dynamic_cast<const EncodedAffine*>(step.get()) != nullptr;
    });
  }

  /// How many of the part's elements belong to one group.
  static std::int64_t per_group(const Scaling& layout, AffinePart part) {
    return part == AffinePart::Words ? layout.block.back() * layout.bits / kWordBits : 1;
  }

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    Scratch for_values(worker);
    Scratch for_scales(worker);
    in_pieces(*this, box, out, kCacheTileFloats / group_ * per_group_, per_group_,
              [&](const Box& piece, std::byte* to) {
                const std::size_t groups = volume(piece) / per_group_;
                auto* scales =
                    reinterpret_cast<float*>(for_scales.take(2 * groups * sizeof(float)));
                float* biases = scales + groups;
                const std::byte* values =
                    is_encoded_again_ ? fetch_remembered(input(), values_for(piece), worker)
                                      : fetch(input(), values_for(piece), worker, for_values);
                require_encoded(kernels::scaled::kernels().encode_affine(
                    {bits_, static_cast<std::size_t>(group_)}, values,
                    part_ == AffinePart::Words ? to : nullptr, scales, biases, groups * group_));
                if (part_ == AffinePart::Words) return;
                std::memcpy(to, part_ == AffinePart::Scales ? scales : biases, bytes(piece));
              });
  }

  std::optional<Extent> extent(const Box& box) const override {
    return changed(input().extent(values_for(box)));
  }

  std::size_t widest_value() const override {
    return divide_up(input().widest_value() * group_, per_group_);
  }

 private:
  Box values_for(const Box& box) const { return with_last_axis_scaled(box, group_, per_group_); }

  AffinePart part_;
  int bits_;
  std::int64_t group_;
  std::int64_t per_group_;
  /// Decoding asks all three parts, so each round of encoding would triple the work before it.
  bool is_encoded_again_ = false;
};

class AffineEncoder final : public Encoder {
 public:
  /// `chosen_group` is 0 if the caller has left the choice.
  AffineEncoder(int bits, std::int64_t chosen_group, DType usual_dtype)
      : bits_(bits),
        group_(chosen_group == 0 ? kDefaultGroup : chosen_group),
        repacks_(chosen_group == 0 || chosen_group == kRepackedGroup),
        usual_dtype_(usual_dtype) {}

  bool is_encoded(const Catalog& stored, std::size_t index) const override {
    const TensorInfo& info = stored.info(index);
    if (info.quantization != kMlx || info.dtype != DType::U32) return false;
    const std::optional<Scaling> layout = scaling_of(stored, index);
    return layout && layout->mode == "affine" && layout->bits == bits_ &&
           layout->block.back() == group_;
  }

  /// The weights of linear layers, embeddings and stacked experts. mlx-lm's models differ on
  /// routers, and each of them loads one that is not quantised.
  bool takes(const TensorInfo& info, const WeightTraits& traits) const override {
    const bool is_stack = traits.is_stack || info.name.find(".switch_mlp.") != std::string::npos;
    const std::size_t rank = is_stack ? 3 : 2;
    return dtype_info(info.dtype).kind == DTypeKind::Float &&
           (info.name.ends_with(".weight") || info.name == "weight") && info.shape.size() == rank &&
           info.bytes != 0 && info.shape.back() % group_ == 0 && !traits.is_vision &&
           traits.kind != WeightClass::Norm && traits.kind != WeightClass::Router;
  }

  void encode(const TakenWeight& taken, Entries& out) override {
    const TensorInfo& info = *taken.info;
    StepPtr& weight = encoded_[taken.step];
    if (!weight && repacks_ && taken.stored_step && affine_bits_of(taken.stored->dtype) == bits_)
      weight = mlx_weight_of_blocks(taken.stored_step, info.name);
    if (!weight) weight = encoded(info, taken.step, taken.was_decoded ? usual_dtype_ : info.dtype);
    add_mlx_weight(out, info.name, weight);
  }

  bool makes_scales() const override { return true; }
  bool omits_tied_head() const override { return true; }

 private:
  /// Each of the three tensors reads the values for itself, so none waits for another or is held
  /// in memory.
  StepPtr encoded(const TensorInfo& info, const StepPtr& step, DType own_dtype) const {
    Scaling layout{"affine", bits_, info.shape, Shape(info.shape.size(), 1)};
    layout.block.back() = group_;
    const StepPtr values = reshape_step(cast_step(step, DType::F32), info.shape);
    const auto part = [&](AffinePart which) {
      // Two groups at a time, since a block of one element would let strided boxes through.
      return from_whole_blocks_step(std::make_shared<EncodedAffine>(values, layout, which),
                                    2 * EncodedAffine::per_group(layout, which));
    };
    const bool is_half = own_dtype == DType::F16 || own_dtype == DType::BF16;
    ScaledWeight::Parts parts{.scheme = find_scheme(kMlx), .name = info.name, .layout = layout};
    parts.add(PartRole::Scales,
              cast_step(part(AffinePart::Scales), is_half ? own_dtype : DType::F32));
    parts.add(PartRole::Biases,
              cast_step(part(AffinePart::Biases), is_half ? own_dtype : DType::F32));
    return std::make_shared<ScaledWeight>(part(AffinePart::Words), std::move(parts));
  }

  int bits_;
  std::int64_t group_;
  bool repacks_;
  DType usual_dtype_;
  std::map<StepPtr, StepPtr> encoded_;
};

std::unique_ptr<Encoder> make_affine_encoder(std::size_t type, const EncoderRequest& request) {
  const QuantizeOptions& options = request.options;
  if (options.imatrix || !options.tensor_type.empty()) {
    fail(ErrorCode::InvalidArgument, "{} is for ggml's types, and not for MLX's",
         options.imatrix ? "--imatrix" : "--tensor-type");
  }
  const std::int64_t group = options.group_size;
  if (group != 0 && std::ranges::count(kAffineGroups, group) == 0) {
    fail(ErrorCode::InvalidArgument, "MLX's group size is 32, 64 or 128, not {}", group);
  }
  return std::make_unique<AffineEncoder>(kAffineBits.at(type), group, request.model.dtype);
}

// The config.

/// mlx-lm would use its defaults for what only `rope_parameters` and `layer_types` say.
void add_older_spellings(Json& model) {
  const auto add = [&](const char* key, const Json& value) {
    if (member(model, key).is_null() && !value.is_null()) model[key] = value;
  };
  Json rope = member(model, "rope_parameters");
  // The older spelling never had this type, and transformers cannot read it there.
  if (member(member(rope, "full_attention"), "rope_type") == "proportional") return;
  const Json local_base = member(member(rope, "sliding_attention"), "rope_theta");
  add("rope_local_base_freq", local_base);
  if (rope.contains("full_attention")) rope = member(rope, "full_attention");
  add("rope_theta", member(rope, "rope_theta"));
  if (const Json type = member(rope, "rope_type"); type.is_string() && type != "default") {
    rope.erase("rope_theta");
    add("rope_scaling", rope);
  }
  const Json layers = member(model, "layer_types");
  if (layers.is_array() && !local_base.is_null()) {
    const auto first_full = std::find(layers.begin(), layers.end(), "full_attention");
    add("sliding_window_pattern", first_full - layers.begin() + 1);
  }
}

/// The settings of each layer, by module. Throws for a weight of another scheme.
std::vector<std::pair<std::string, Json>> layer_settings(const Catalog& catalog) {
  std::vector<std::pair<std::string, Json>> layers;
  for (std::size_t i = 0; i < catalog.size(); ++i) {
    const TensorInfo& info = catalog.info(i);
    if (info.quantization.empty()) continue;
    try {
      if (info.quantization != kMlx) {
        fail(ErrorCode::Unsupported, "it is {}, and no config describes that beside MLX's weights",
             info.quantization);
      }
      const ScaledWeight* weight = ScaledWeight::of(catalog.step(i));
      if (weight == nullptr) continue;
      const Scaling layout = weight->layout();
      Json settings{
          {"group_size", layout.block.back()}, {"bits", layout.bits}, {"mode", layout.mode}};
      if (weight->part(PartRole::GlobalScale)) settings["global_scale"] = true;
      layers.emplace_back(module_of(info.name), std::move(settings));
    } catch (const Error& error) {
      fail_at(catalog.describe(i), error);
    }
  }
  return layers;
}

/// The last layer's settings are the model's, and each layer that differs has its own.
void describe_mlx(Json& config, const Catalog& catalog) {
  const auto layers = layer_settings(catalog);
  Json usual = layers.back().second;
  usual.erase("global_scale");
  Json all = usual;
  for (const auto& [module, settings] : layers) {
    if (settings != usual) all[module] = settings;
  }
  remove_quantization(config);
  for (Json* model : models_in(config)) add_older_spellings(*model);
  config["quantization"] = all;
  config["quantization_config"] = all;
}

}  // namespace

Scheme mlx_scheme() {
  Scheme scheme{
      .name = kMlx,
      .namings = {{.weight = "weight",
                   .holds_codes = [](const DTypeInfo& type) { return type.dtype == DType::U32; },
                   .telltales = {{"scales", PartRole::Scales}},
                   .others = {{"biases", PartRole::Biases},
                              {"global_scale", PartRole::GlobalScale}}}},
      .layout = mlx_layout,
      .decode = decode_mlx,
      .modes = {"affine"},
      .cut_unit = whole_blocks,
      .cut = cut_mlx,
      .group_sizes = {kAffineGroups.begin(), kAffineGroups.end()},
      .make_encoder = make_affine_encoder,
      .describe = describe_mlx,
      .config_names_weights = true};
  for (const FloatMode& mode : kFloatModes) scheme.modes.push_back(mode.name);
  for (const int bits : kAffineBits) scheme.types.push_back(fmt::format("mlx-{}", bits));
  return scheme;
}

}  // namespace loadstone::schemes
