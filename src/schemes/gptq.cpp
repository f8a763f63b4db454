// GPTQ's weights: `(code - zero point) * scale`, with a zero point and a scale for each output and
// group of inputs. `g_idx`, if it is there, gives each input's group. Codes and zero points are
// streams of bits in I32 words, the lowest bit first.
//
//   qweight [inputs * bits / 32, outputs]    scales [groups, outputs]
//   qzeros  [groups, outputs * bits / 32]    g_idx  [inputs]

#include <algorithm>
#include <array>
#include <numeric>

#include "core/messages.h"
#include "engine/steps/steps.h"
#include "engine/steps/tiling.h"
#include "schemes/block_scales.h"
#include "schemes/packed_codes.h"
#include "schemes/weight_cut.h"

namespace loadstone::schemes {
namespace {

using namespace engine;
using formats::Settings;

constexpr std::string_view kGptq = "GPTQ";
constexpr std::string_view kVersion1 = "gptq";  // It stores each zero point less one.
constexpr std::string_view kVersion2 = "gptq_v2";
constexpr std::string_view kGptqFile = "quantize_config.json";
constexpr std::array kGptqBits{2, 3, 4, 8};

// The layout.

/// The config's `quantization_config` and then AutoGPTQ's own file, whichever are there. The
/// tensors of the two versions look alike, so this throws if neither is.
std::vector<Settings> gptq_settings(const Declarations& model) {
  if (model.scheme() != find_scheme(kGptq)) {
    fail(ErrorCode::Unsupported,
         "it is GPTQ, whose two versions differ in their zero points, and it needs a config.json "
         "whose quantization_config has the quant_method \"gptq\", or a {}",
         kGptqFile);
  }
  std::vector<Settings> found;
  for (const std::optional<Settings>& each : {model.settings(), model.side_file(kGptqFile)}) {
    if (each) found.push_back(*each);
  }
  return found;
}

std::string configured_version(const std::vector<Settings>& all) {
  constexpr std::string_view kRepacked = "so GPTQ's weights were repacked for one kernel";
  std::optional<std::string> version;
  for (const Settings& settings : all) {
    if (const Settings marlin = settings["is_marlin_format"]; !marlin.is_off()) {
      marlin.refuse(kRepacked, ErrorCode::Unsupported);
    }
    const Settings older = settings["checkpoint_format"];
    const Settings format = older.is_set() ? older : settings["format"];
    if (!format.is_set()) continue;
    if (version && version != format.text()) format.refuse("and config.json says " + *version);
    version = format.text();
    if (version != kVersion1 && version != kVersion2)
      format.refuse(kRepacked, ErrorCode::Unsupported);
  }
  return version.value_or(std::string(kVersion1));
}

/// Holds the layout against the config, which alone knows the size of the groups if the last is cut
/// short. GPTQModel's `dynamic` gives layers settings of their own, and then the shapes decide.
void settle_groups(const Settings& settings, std::int64_t groups, bool has_indices,
                   Scaling& layout) {
  const std::int64_t inputs = layout.shape.back();
  const bool is_uniform = settings["dynamic"].is_off();
  if (is_uniform && settings["bits"].integer(1, 64).value_or(layout.bits) != layout.bits)
    settings["bits"].refuse(fmt::format("and this GPTQ weight has {}", layout.bits));
  if (!has_indices && !settings["desc_act"].is_off())
    settings["desc_act"].refuse("and this GPTQ weight has no g_idx");
  const std::int64_t size = settings["group_size"].integer(-1, std::int64_t{1} << 30).value_or(0);
  const bool fits = size > 0 ? (inputs + size - 1) / size == groups : groups == 1;
  if (!fits && !has_indices && ((is_uniform && size != 0) || inputs % groups != 0)) {
    settings["group_size"].refuse(
        fmt::format("and this GPTQ weight has {} groups of its {} inputs", groups, inputs));
  }
  layout.block = {1, fits && groups > 1 ? size : (inputs + groups - 1) / groups};
}

Scaling gptq_layout(const ScaledWeight& weight, std::int64_t /*group_size*/) {
  const std::vector<Settings> settings = gptq_settings(weight.declarations());
  Scaling layout{.mode = configured_version(settings)};
  const StepPtr scales = weight.part(PartRole::Scales);
  const StepPtr zeros = weight.part(PartRole::ZeroPoints);
  const StepPtr indices = weight.part(PartRole::GroupIndices);
  if (!scales || !zeros) {
    fail(ErrorCode::Malformed, "it is GPTQ, and has no {}", scales ? "qzeros" : "scales");
  }
  const Shape& words = weight.shape();
  if (weight.dtype() != DType::I32 || words.size() != 2 || element_count(words) == 0 ||
      scales->type().kind != DTypeKind::Float || scales->shape().size() != 2 ||
      scales->shape()[0] == 0 || scales->shape()[1] != words[1]) {
    weight.refuse_part("scales", *scales);
  }
  const std::int64_t outputs = words[1];
  const std::int64_t groups = scales->shape()[0];
  const auto bits = std::ranges::find_if(kGptqBits, [&](int each) {
    return outputs % codes_in_whole_words(each) == 0 && words[0] * kWordBits % each == 0 &&
           zeros->shape() == Shape{groups, words_for_codes(outputs, each)};
  });
  if (zeros->dtype() != DType::I32 || bits == kGptqBits.end())
    weight.refuse_part("zero points", *zeros);
  layout.bits = *bits;
  layout.shape = {outputs, words[0] * kWordBits / *bits};
  if (indices && (!is_integer(indices->type()) || indices->shape() != Shape{layout.shape[1]}))
    weight.refuse_part("group indices", *indices);
  settle_groups(settings.back()["group_size"].is_set() ? settings.back() : settings.front(), groups,
                indices != nullptr, layout);
  return layout;
}

// Decoding and cutting.

/// Version 1's zero points with their one given back. That of 0 has wrapped to the largest code.
class ZerosOfVersion1 final : public DerivedStep {
 public:
  ZerosOfVersion1(const StepPtr& stored, int bits)
      : DerivedStep(DType::F32, stored->shape(), stored),
        largest_code_(static_cast<float>((1 << bits) - 1)) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    Scratch scratch(worker);
    const std::span zeros(produce_floats(input(), box, worker, scratch), volume(box));
    for (float& zero : zeros) zero = zero == largest_code_ ? 0 : zero + 1;
    std::ranges::copy(std::as_bytes(zeros), out);
  }

 private:
  float largest_code_;
};

StepPtr decode_gptq(const StepPtr& weight, const Scaling& layout) {
  const ScaledWeight& parts = *ScaledWeight::of(weight);
  StepPtr zeros =
      integer_codes_step(parts.part(PartRole::ZeroPoints), layout.bits, layout.shape[0]);
  if (layout.mode == kVersion1) zeros = std::make_shared<ZerosOfVersion1>(zeros, layout.bits);
  zeros = transpose_step(zeros, 0, 1);
  const StepPtr scales = transpose_step(parts.part(PartRole::Scales), 0, 1);
  const StepPtr codes =
      integer_codes_step(transpose_step(weight, 0, 1), layout.bits, layout.shape[1]);
  const StepPtr indices = parts.part(PartRole::GroupIndices);
  return indices ? scaled_by_index_step(codes, scales, zeros, indices)
                 : scaled_step(codes, {scales, layout.block, zeros});
}

std::int64_t gptq_cut_unit(const ScaledWeight& weight, const Scaling& layout, std::size_t axis) {
  return std::lcm(codes_in_whole_words(layout.bits),
                  weight.part(PartRole::GroupIndices) ? 1 : scale_unit(layout, axis));
}

/// The inputs of a portion may belong to any group that `g_idx` names, so it keeps them all.
StepPtr cut_gptq(const StepPtr& weight, const Scaling& layout, std::size_t axis,
                 const Portion& portion) {
  WeightCut cut(weight, layout, axis, portion);
  if (axis == 0) {
    cut.cut(PartRole::Scales, {1});
    cut.cut(PartRole::ZeroPoints, {1, layout.bits, kWordBits});
    return std::move(cut).with_codes(StoredAxis{1});
  }
  if (ScaledWeight::of(weight)->part(PartRole::GroupIndices)) {
    cut.cut(PartRole::GroupIndices, {0});
  } else {
    cut.cut_blocks(PartRole::Scales, 0);
    cut.cut_blocks(PartRole::ZeroPoints, 0);
  }
  return std::move(cut).with_codes(StoredAxis{0, layout.bits, kWordBits});
}

}  // namespace

// Runtimes take every linear layer of a GPTQ model's blocks to be quantised, so there is no
// `plain_modules_key`.
Scheme gptq_scheme() {
  using enum PartRole;
  return {.name = kGptq,
          .namings = {{.weight = "qweight",
                       .holds_codes = is_integer,
                       .telltales = {{"g_idx", GroupIndices}},
                       .others = {{"scales", Scales}, {"qzeros", ZeroPoints}},
                       .decoded = "weight"},
                      {.weight = "qweight",
                       .holds_codes = is_integer,
                       .telltales = {{"scales", Scales}},
                       .others = {{"qzeros", ZeroPoints}},
                       .decoded = "weight",
                       .needs_declaration = true}},
          .layout = gptq_layout,
          .decode = decode_gptq,
          .modes = {kVersion1, kVersion2},
          .transposes_conv1d = true,
          .cut_unit = gptq_cut_unit,
          .cut = cut_gptq,
          .methods = {"gptq"},
          .side_file = kGptqFile};
}

}  // namespace loadstone::schemes
