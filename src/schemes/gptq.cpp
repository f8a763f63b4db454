// GPTQ's weights: `(code - zero point) * scale`, with a zero point and a scale for each output and
// group of inputs. `g_idx` gives each input's group. Codes and zero points are streams of bits in
// I32 words, the lowest bit first.
//
//   qweight [inputs * bits / 32, outputs]    scales [groups, outputs]
//   qzeros  [groups, outputs * bits / 32]    g_idx  [inputs]

#include <algorithm>
#include <array>
#include <cstring>

#include "core/messages.h"
#include "engine/steps/steps.h"
#include "engine/steps/tiling.h"
#include "kernels/scaled/scaled.h"
#include "schemes/block_scales.h"

namespace loadstone::schemes {
namespace {

using namespace engine;
using formats::Settings;

constexpr std::string_view kVersion1 = "gptq";  // It stores each zero point less one.
constexpr std::string_view kVersion2 = "gptq_v2";
constexpr std::string_view kGptqFile = "quantize_config.json";
constexpr std::array kGptqBits{2, 3, 4, 8};
constexpr std::int64_t kI32Bits = 32;
/// This many codes fill whole words, whatever their bits.
constexpr std::int64_t kRun = 32;

// The layout.

/// The config's `quantization_config` and then AutoGPTQ's own file, whichever are there. The
/// tensors of the two versions look alike, so this throws if neither is.
std::vector<Settings> gptq_settings(const ScaledWeight& weight) {
  std::vector<Settings> found;
  if (std::optional<Settings> in_config = weight.settings()) found.push_back(*in_config);
  const bool is_named = found.empty() || found.front()["quant_method"].text() == "gptq";
  if (const auto file = weight.parts().origin->side_file(kGptqFile)) {
    found.push_back(Settings::parse(file->content, file->name));
  }
  if (found.empty() || !is_named) {
    fail(ErrorCode::Unsupported,
         "it is GPTQ, whose two versions differ in their zero points, and it needs a config.json "
         "whose quantization_config has the quant_method \"gptq\", or a {}",
         kGptqFile);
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

/// The last group may be cut short, and then only the config knows the size of the others.
std::int64_t group_size(const Settings& settings, std::int64_t inputs, std::int64_t groups) {
  const std::int64_t configured =
      settings["group_size"].integer(-1, std::int64_t{1} << 30).value_or(-1);
  const bool fits = configured > 0 && (inputs + configured - 1) / configured == groups;
  return fits && groups > 1 ? configured : (inputs + groups - 1) / groups;
}

Scaling gptq_layout(const ScaledWeight& weight, std::int64_t /*group_size*/) {
  const std::vector<Settings> settings = gptq_settings(weight);
  Scaling layout{.mode = configured_version(settings)};
  const StepPtr scales = weight.part(PartRole::Scales);
  const StepPtr zeros = weight.part(PartRole::ZeroPoints);
  const Step& indices = *weight.part(PartRole::GroupIndices);
  if (!scales || !zeros) {
    fail(ErrorCode::Malformed, "it is GPTQ, and has no {}", scales ? "qzeros" : "scales");
  }
  const Shape& words = weight.shape();
  if (weight.dtype() != DType::I32 || words.size() != 2 || !is_integer(indices.type()) ||
      indices.shape().size() != 1) {
    weight.refuse_part("group indices", indices);
  }
  const std::int64_t inputs = indices.shape()[0];
  const std::int64_t outputs = words[1];
  const auto* bits = std::ranges::find_if(
      kGptqBits, [&](int each) { return inputs * each == words[0] * kI32Bits; });
  if (bits == kGptqBits.end() || inputs == 0) weight.refuse_part("group indices", indices);
  if (inputs % kRun != 0 || outputs % kRun != 0) {
    fail(ErrorCode::Unsupported,
         "it is GPTQ of {} outputs and {} inputs, and only multiples of {} are decoded", outputs,
         inputs, kRun);
  }
  if (scales->type().kind != DTypeKind::Float || scales->shape().size() != 2 ||
      scales->shape()[0] == 0 || scales->shape()[1] != outputs) {
    weight.refuse_part("scales", *scales);
  }
  const std::int64_t groups = scales->shape()[0];
  if (zeros->dtype() != DType::I32 || zeros->shape() != Shape{groups, outputs * *bits / kI32Bits}) {
    weight.refuse_part("zero points", *zeros);
  }
  layout.bits = *bits;
  layout.shape = {outputs, inputs};
  layout.block = {1, group_size(settings.front(), inputs, groups)};
  return layout;
}

// Decoding.

/// The numbers in the rows of bits, as F32. Takes boxes of whole runs only.
class BitFields final : public DerivedStep {
 public:
  BitFields(const StepPtr& words, int bits)
      : DerivedStep(DType::F32, {words->shape()[0], words->shape()[1] * kI32Bits / bits}, words),
        bits_(bits) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    constexpr std::size_t kRuns = 256;
    std::array<float, kRuns> ones{};
    ones.fill(1);
    const std::array<float, kRuns> zeros{};
    Scratch scratch(worker);
    const std::byte* words = fetch(input(), words_for(box), worker, scratch);
    const auto count = static_cast<std::size_t>(volume(box));
    for (std::size_t done = 0; done < count; done += kRuns * kRun) {
      kernels::scaled::kernels().decode_affine({bits_, kRun}, words + done * bits_ / 8, ones.data(),
                                               zeros.data(), out + done * sizeof(float),
                                               std::min<std::size_t>(kRuns * kRun, count - done));
    }
  }

  std::optional<Extent> extent(const Box& box) const override {
    return changed(input().extent(words_for(box)));
  }

 private:
  Box words_for(const Box& box) const { return with_last_axis_scaled(box, bits_, kI32Bits); }

  int bits_;
};

/// The values, as [outputs, inputs]. `zeros` and `scales` are F32, as [outputs, groups].
class GptqValues final : public DerivedStep {
 public:
  GptqValues(const StepPtr& codes, const StepPtr& zeros, const StepPtr& scales,
             const StepPtr& indices, const Scaling& layout)
      : DerivedStep(DType::F32, layout.shape, {codes, zeros, scales, indices}),
        stored_less_one_(layout.mode == kVersion1),
        largest_code_(static_cast<float>((1 << layout.bits) - 1)) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    Scratch for_indices(worker);
    Scratch for_zeros(worker);
    Scratch for_scales(worker);
    const std::span<const std::int64_t> group_of = groups_of(box[1], worker, for_indices);
    const auto [first, last] = std::ranges::minmax(group_of);
    const Box cover{box[0], {first, last - first + 1}};
    float* zeros = produce_floats(input(1), cover, worker, for_zeros);
    const float* scales = produce_floats(input(2), cover, worker, for_scales);
    if (stored_less_one_) {
      // A zero point of 0 has wrapped around to the largest code.
      std::for_each_n(zeros, volume(cover),
                      [&](float& zero) { zero = zero == largest_code_ ? 0 : zero + 1; });
    }
    input().produce(box, out, worker);
    for (std::int64_t row = 0; row < box[0].count; ++row) {
      for (const std::int64_t group : group_of) {
        float value = 0;
        std::memcpy(&value, out, sizeof value);  // `out` may have any alignment.
        value = (value - zeros[group - first]) * scales[group - first];
        std::memcpy(out, &value, sizeof value);
        out += sizeof value;
      }
      zeros += cover[1].count;
      scales += cover[1].count;
    }
  }

  std::optional<Extent> extent(const Box& box) const override {
    return changed(input().extent(box));
  }

 private:
  /// The group of each of these inputs. Throws for one that has no scales.
  std::span<const std::int64_t> groups_of(Range inputs, Worker& worker, Scratch& scratch) const {
    std::byte* bytes = scratch.take(input(3).bytes({inputs}));
    input(3).produce({inputs}, bytes, worker);
    const std::span groups(reinterpret_cast<const std::int64_t*>(bytes), inputs.count);
    const std::int64_t count = input(2).shape()[1];
    for (const std::int64_t group : groups) {
      if (group >= 0 && group < count) continue;
      fail(ErrorCode::ValueOutOfRange, "it is GPTQ with {} groups, and its g_idx names group {}",
           count, group);
    }
    return groups;
  }

  bool stored_less_one_;
  float largest_code_;
};

StepPtr decode_gptq(const StepPtr& weight, const Scaling& layout) {
  const ScaledWeight& parts = *ScaledWeight::of(weight);
  const auto unpacked = [&](const StepPtr& words) {
    return from_whole_blocks_step(std::make_shared<BitFields>(words, layout.bits), kRun);
  };
  return std::make_shared<GptqValues>(
      unpacked(transpose_step(weight, 0, 1)),
      transpose_step(unpacked(parts.part(PartRole::ZeroPoints)), 0, 1),
      transpose_step(scales_in_f32(parts.part(PartRole::Scales)), 0, 1),
      cast_step(parts.part(PartRole::GroupIndices), DType::I64), layout);
}

// The config.

/// Runtimes take every linear layer of a GPTQ model's blocks to be quantised.
void refuse_mixture(formats::Json& /*config*/, const Catalog& catalog) {
  fail(ErrorCode::Unsupported,
       "{}: only some of its GPTQ weights are decoded, which no config describes; dequantize them "
       "all, as --dequantize does with no --keep",
       catalog.place());
}

}  // namespace

Scheme gptq_scheme() {
  using enum PartRole;
  return {.name = "GPTQ",
          .namings = {{.weight = "qweight",
                       .holds_codes = is_integer,
                       .telltales = {{"g_idx", GroupIndices}},
                       .others = {{"scales", Scales}, {"qzeros", ZeroPoints}},
                       .decoded = "weight"}},
          .layout = gptq_layout,
          .decode = decode_gptq,
          .modes = {kVersion1, kVersion2},
          .describe = refuse_mixture,
          .side_file = kGptqFile};
}

}  // namespace loadstone::schemes
