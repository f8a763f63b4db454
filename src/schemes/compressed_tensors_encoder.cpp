// Writes the presets of compressed-tensors that need no calibration, for vLLM, SGLang and
// transformers.

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "core/messages.h"
#include "core/strings.h"
#include "engine/steps/steps.h"
#include "schemes/compressed_tensors.h"
#include "schemes/config_entries.h"
#include "schemes/config_groups.h"
#include "schemes/fp4_codes.h"
#include "schemes/marks.h"
#include "schemes/plain_codes.h"
#include "schemes/rounding.h"

namespace loadstone::schemes {
namespace {

using formats::Json;

struct Preset {
  std::string_view type;
  CodeType codes;
  std::string_view mode;
  std::string_view format;
  std::string_view strategy;
  std::int64_t rows = 1;     ///< Of a block.
  std::int64_t columns = 0;  ///< Of a block. If 0, it is the whole row.
  /// The strategy by which servers quantise the activations to FP8 as they run. Empty for none.
  std::string_view activations{};

  bool has_groups() const { return codes != CodeType::Fp8; }
  int bits() const { return has_groups() ? 4 : 8; }
};

constexpr std::array<Preset, 4> kPresets{{
    {"fp8", CodeType::Fp8, kFp8Mode, "float-quantized", "channel", 1, 0, "token"},
    {"fp8-block", CodeType::Fp8, kFp8Mode, "float-quantized", "block", 128, 128, "group"},
    {"nvfp4", CodeType::Fp4, kPackedNvfp4, kPackedNvfp4, "tensor_group", 1, kNvfp4Group},
    {"w4a16", CodeType::Int4, kPackedIntegers, kPackedIntegers, "group", 1, 128},
}};

/// Servers fuse some of the layers that read one input: q, k and v, or the gate and up. Those are
/// the layers of one module that have as many columns, but for those that give its output.
std::pair<std::string, std::int64_t> input_of(const std::string& name, std::int64_t columns,
                                              WeightClass kind) {
  const bool gives_output = kind == WeightClass::AttentionOutput || kind == WeightClass::Down;
  const std::string_view module = module_of(name);
  const bool has_parent = module.find('.') != std::string_view::npos;
  return {std::string(gives_output ? name : has_parent ? module_of(module) : ""), columns};
}

DType half_or_f32(DType dtype) {
  return dtype == DType::F16 || dtype == DType::BF16 ? dtype : DType::F32;
}

bool is_fused_by_servers(WeightClass kind) {
  using enum WeightClass;
  return kind == Queries || kind == Keys || kind == Values || kind == Gate || kind == Up;
}

class CompressedTensorsEncoder final : public Encoder {
 public:
  CompressedTensorsEncoder(const Preset& preset, const EncoderRequest& request)
      : preset_(preset), usual_dtype_(request.model.dtype), traits_of_(request.traits_of) {}

  bool is_encoded(const Catalog& stored, std::size_t index) const override {
    const ScaledWeight* weight = ScaledWeight::of(stored.step(index));
    if (weight == nullptr || !weight->parts().declarations ||
        !weight->declarations().declares(kCompressedTensors)) {
      return false;
    }
    const Scaling layout = scaling_of(stored, index).value();
    const std::size_t parts = preset_.has_groups() ? 2 : 1;
    const bool has_float_scales =
        preset_.codes == CodeType::Fp4 || weight->part(PartRole::Scales)->type().block_bytes > 1;
    return layout.shape.size() == 2 && layout.mode == preset_.mode &&
           layout.bits == preset_.bits() && weight->dtype() != DType::F8_E5M2 &&
           weight->companions().size() == parts && has_float_scales &&
           weight->part(PartRole::Scales)->shape() ==
               block_counts(layout.shape, block_for(layout.shape));
  }

  /// The weights of linear layers. Runtimes can quantise nothing else.
  bool takes(const TensorInfo& info, const WeightTraits& traits) const override {
    using enum WeightClass;
    const bool is_other =
        std::ranges::count(std::array{Embedding, Head, Router, Norm, Table}, traits.kind) != 0;
    return dtype_info(info.dtype).kind == DTypeKind::Float && info.name.ends_with(".weight") &&
           info.shape.size() == 2 && info.bytes != 0 && !is_other && !traits.is_tower &&
           traits.is_linear_of_body &&
           (!preset_.has_groups() || info.shape[1] % preset_.columns == 0);
  }

  void prepare(const Catalog& model, std::span<const TakenWeight> weights,
               std::uint64_t /*other_bytes*/) override {
    std::map<std::pair<std::string, std::int64_t>, std::vector<StepPtr>> by_input;
    has_cache_scales_ = std::ranges::any_of(model.entries().infos, Selector(cache_scale_globs()));
    std::vector<std::string> ragged;
    std::set<const TensorInfo*> taken;
    for (const TakenWeight& weight : weights) {
      const TensorInfo& info = *weight.info;
      taken.insert(&info);
      by_input[input_of(info.name, info.shape[1], weight.traits.kind)].push_back(weight.step);
      if (is_fused_by_servers(weight.traits.kind) && info.shape[0] % preset_.rows != 0)
        ragged.push_back(info.name);
    }
    warn(model, ragged,
         fmt::format("vLLM fuses layers in {} only if their outputs divide by {}, which fp8 does "
                     "not need; it may refuse",
                     preset_.type, preset_.rows));
    std::vector<std::string> unfused;
    for (const TensorInfo& info : model.entries().infos) {
      const WeightClass kind = traits_of_(info.name).kind;
      if (info.shape.size() == 2 && info.quantization.empty() && is_fused_by_servers(kind) &&
          !taken.contains(&info) && by_input.contains(input_of(info.name, info.shape[1], kind))) {
        unfused.push_back(info.name);
      }
    }
    warn(model, unfused,
         "vLLM fuses q, k and v, and the gate and up, and needs them quantised alike; it may "
         "refuse to keep");
    if (preset_.codes != CodeType::Fp4) return;
    for (const auto& [input, steps] : by_input) {
      std::vector<StepPtr> matrices(steps.size());
      std::ranges::transform(steps, matrices.begin(), in_f32);
      const StepPtr global = shared_global_scale(matrices);
      for (const StepPtr& step : steps) global_scales_[step] = global;
    }
  }

  void encode(const TakenWeight& taken, engine::Entries& out) override {
    StepPtr& weight = encoded_[taken.step];
    if (!weight) weight = encoded(taken);
    Naming naming{.weight = "weight",
                  .holds_codes = nullptr,
                  .telltales = {{"weight_scale", PartRole::Scales}}};
    if (preset_.has_groups()) {
      naming.weight = "weight_packed";
      naming.decoded = "weight";
      naming.others = {{"weight_global_scale", PartRole::GlobalScale},
                       {"weight_shape", PartRole::Descriptor}};
    }
    add_with_parts(out, taken.info->name, weight, naming);
  }

  bool makes_scales() const override { return true; }
  DType dtype_of_rest() const override { return half_or_f32(usual_dtype_); }

  std::optional<std::string> described_config(
      const SideFile& config, std::span<const std::string> plain_modules) const override {
    // Saving adds each plain matrix by its stored name.
    Json ignored = Json::array({"lm_head"});
    for (const std::string& module : plain_modules)
      ignored.push_back(fmt::format(R"(re:(.*\.)?{}(\..*)?$)", RE2::QuoteMeta(module)));
    const Json group{{"targets", {"Linear"}},
                     {"format", preset_.format},
                     {"weights", weights_entry()},
                     {"input_activations", activations_entry()},
                     {"output_activations", nullptr}};
    return formats::edited_json(config, [&](Json& members) {
      const Json cache =
          formats::member(formats::member(members, "quantization_config"), "kv_cache_scheme");
      remove_quantization(members);
      members["quantization_config"] = {{"quant_method", kCompressedTensors},
                                        {"quantization_status", "compressed"},
                                        {"format", preset_.format},
                                        {"config_groups", {{"group_0", group}}},
                                        {"ignore", ignored},
                                        {"kv_cache_scheme", has_cache_scales_ ? cache : Json()}};
    });
  }

 private:
  static void warn(const Catalog& model, std::span<const std::string> names,
                   std::string_view text) {
    if (names.empty()) return;
    model.origin().warn({WarningCode::Nonstandard,
                         fmt::format("{}: {} {}", model.place(), text, listed(names, 3))});
  }

  static StepPtr in_f32(const StepPtr& step) { return engine::cast_step(step, DType::F32); }

  Shape block_for(const Shape& shape) const {
    return {preset_.rows, preset_.columns == 0 ? shape[1] : preset_.columns};
  }

  StepPtr encoded(const TakenWeight& taken) const {
    const TensorInfo& info = *taken.info;
    // transformers rounds the scales to the model's dtype, so the codes are chosen for that.
    Rounding how{preset_.codes, block_for(info.shape),
                 half_or_f32(taken.was_decoded ? usual_dtype_ : info.dtype)};
    if (preset_.codes == CodeType::Fp4) {
      how.scales = DType::F8_E4M3;
      how.global_scale = global_scales_.at(taken.step);
    }
    const auto [codes, scales] = rounded_matrix(in_f32(taken.step), how);
    ScaledWeight::Parts parts{
        .scheme = find_scheme(preset_.has_groups() ? kCompressedTensors : kScaledFp8),
        .name = info.name,
        .layout = Scaling{std::string(preset_.mode), preset_.bits(), info.shape, how.block}};
    parts.add(PartRole::Scales, scales);
    // Each weight has a step of its own for the shared scale, or saving would take them for tied.
    if (how.global_scale)
      parts.add(PartRole::GlobalScale, std::make_shared<StoredAsItIs>(how.global_scale));
    if (preset_.codes == CodeType::Int4)
      parts.add(PartRole::Descriptor, weight_shape_step(info.shape));
    return std::make_shared<ScaledWeight>(codes, std::move(parts));
  }

  Json weights_entry() const {
    Json entry{{"num_bits", preset_.bits()},
               {"type", preset_.codes == CodeType::Int4 ? "int" : "float"},
               {"symmetric", true},
               {"dynamic", false},
               {"strategy", preset_.strategy}};
    if (preset_.has_groups()) entry["group_size"] = preset_.columns;
    if (preset_.rows > 1) entry["block_structure"] = {preset_.rows, preset_.columns};
    if (preset_.codes == CodeType::Fp4)
      entry["scale_dtype"] = fmt::format("torch.{}", dtype_info(DType::F8_E4M3).long_name);
    return entry;
  }

  Json activations_entry() const {
    if (preset_.activations.empty()) return nullptr;
    Json entry{{"num_bits", 8},
               {"type", "float"},
               {"symmetric", true},
               {"dynamic", true},
               {"strategy", preset_.activations}};
    if (preset_.columns != 0) entry["group_size"] = preset_.columns;
    return entry;
  }

  Preset preset_;
  DType usual_dtype_;
  bool has_cache_scales_ = false;  // They stay if some weights are copied.
  const TraitsByName& traits_of_;
  std::map<StepPtr, StepPtr> global_scales_;
  std::map<StepPtr, StepPtr> encoded_;
};

}  // namespace

std::vector<std::string> compressed_tensors_types() {
  std::vector<std::string> types;
  types.reserve(kPresets.size());
  for (const Preset& preset : kPresets) types.emplace_back(preset.type);
  return types;
}

bool is_compressed_tensors_type(std::string_view type) {
  return std::ranges::count(kPresets, to_lower(type), &Preset::type) != 0;
}

std::optional<std::string_view> compressed_tensors_type_of(const Scaling& layout) {
  for (const Preset& preset : kPresets) {
    if (layout.mode == preset.mode && layout.bits == preset.bits() && layout.block.size() == 2 &&
        layout.block[0] == preset.rows) {
      return preset.type;
    }
  }
  return std::nullopt;
}

std::unique_ptr<Encoder> make_compressed_tensors_encoder(std::size_t type,
                                                         const EncoderRequest& request) {
  const QuantizeOptions& options = request.options;
  Preset preset = kPresets.at(type);
  if (options.imatrix || !options.tensor_type.empty()) {
    fail(ErrorCode::InvalidArgument, "{} is for ggml's types, and not for {}",
         options.imatrix ? "--imatrix" : "--tensor-type", preset.type);
  }
  if (options.group_size != 0) {
    if (preset.codes != CodeType::Int4) {
      fail(ErrorCode::InvalidArgument, "{} has no group size to choose", preset.type);
    }
    if (std::ranges::count(find_scheme(kCompressedTensors)->group_sizes, options.group_size) == 0) {
      fail(ErrorCode::InvalidArgument, "the group size of {} is 32, 64 or 128, not {}", preset.type,
           options.group_size);
    }
    preset.columns = options.group_size;
  }
  return std::make_unique<CompressedTensorsEncoder>(preset, request);
}

}  // namespace loadstone::schemes
