// AWQ's GEMM weights: `(code - zero point) * scale`, with a zero point and a scale for each output
// and group of inputs. Eight outputs share an I32 word, the even ones in its low half.
//
//   qweight [inputs, outputs / 8]    qzeros [groups, outputs / 8]    scales [groups, outputs]

#include "core/messages.h"
#include "core/strings.h"
#include "engine/steps/steps.h"
#include "engine/steps/tiling.h"
#include "kernels/codes/codes.h"
#include "schemes/block_scales.h"
#include "schemes/weight_cut.h"

namespace loadstone::schemes {
namespace {

using namespace engine;
using formats::Settings;

constexpr std::string_view kAwqMode = "awq";
constexpr std::string_view kAwqFile = "quant_config.json";
constexpr int kAwqBits = 4;
constexpr std::int64_t kOutputsInWord = 8;

/// The first of these keys that is set. AutoAWQ's own file has older spellings than the config.
Settings first_set(const Settings& settings, std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) {
    if (settings[key].is_set()) return settings[key];
  }
  return settings[*keys.begin()];
}

void require_gemm(const Settings& settings) {
  constexpr std::string_view kFault =
      "so AWQ's weights are laid out for one GPU kernel, and only its GEMM layout is decoded";
  for (const std::string_view key : {"version", "format", "checkpoint_format"}) {
    if (to_lower(settings[key].text().value_or("gemm")) != "gemm")
      settings[key].refuse(kFault, ErrorCode::Unsupported);
  }
  if (settings["backend"].text() == "llm-awq")
    settings["backend"].refuse(kFault, ErrorCode::Unsupported);
  if (const Settings bits = first_set(settings, {"bits", "w_bit"});
      bits.integer(1, 64).value_or(kAwqBits) != kAwqBits) {
    bits.refuse("and AWQ is decoded only at 4 bits", ErrorCode::Unsupported);
  }
}

Scaling awq_layout(const ScaledWeight& weight, std::int64_t /*group_size*/) {
  const Declarations& model = weight.declarations();
  const Settings settings = model.method().empty() ? *model.side_file(kAwqFile) : *model.settings();
  require_gemm(settings);
  const Step& scales = *weight.part(PartRole::Scales);
  const StepPtr zeros = weight.part(PartRole::ZeroPoints);
  if (!zeros) fail(ErrorCode::Malformed, "it is AWQ, and has no qzeros");
  const Shape& words = weight.shape();
  if (weight.dtype() != DType::I32 || words.size() != 2 || element_count(words) == 0 ||
      scales.type().kind != DTypeKind::Float || scales.shape().size() != 2 ||
      scales.shape()[1] != words[1] * kOutputsInWord || scales.shape()[0] == 0 ||
      words[0] % scales.shape()[0] != 0) {
    weight.refuse_part("scales", scales);
  }
  const std::int64_t groups = scales.shape()[0];
  if (zeros->dtype() != DType::I32 || zeros->shape() != Shape{groups, words[1]})
    weight.refuse_part("zero points", *zeros);
  const std::int64_t group = words[0] / groups;
  const Settings size = first_set(settings, {"group_size", "q_group_size"});
  const std::int64_t declared = size.integer(-1, std::int64_t{1} << 30).value_or(group);
  if (declared != (declared > 0 ? group : -groups) && settings["dynamic"].is_off())
    size.refuse(fmt::format("and this AWQ weight has groups of {}", group));
  return {std::string(kAwqMode), kAwqBits, {scales.shape()[1], words[0]}, {1, group}};
}

/// The codes as [outputs, n], from words of [outputs / 8, n]. Transposing the words moves an eighth
/// of the bytes that transposing the values would.
class InterleavedOutputs final : public DerivedStep {
 public:
  explicit InterleavedOutputs(const StepPtr& words)
      : DerivedStep(DType::F32, {words->shape()[0] * kOutputsInWord, words->shape()[1]}, words) {}

  void produce(const Box& box, std::byte* out, Worker& worker) const override {
    Scratch scratch(worker);
    const std::int64_t row_bytes = box[1].count * std::int64_t{sizeof(float)};
    // The words between those of strided outputs would be without bound.
    const std::int64_t rows_at_once = box[0].step > kOutputsInWord ? 1 : box[0].count;
    for (std::int64_t done = 0; done < box[0].count; done += rows_at_once) {
      const Range outputs = box[0].subrange({done, rows_at_once});
      const Box cover = words_for({outputs, box[1]});
      const std::byte* words = fetch(input(), cover, worker, scratch);
      for (std::int64_t i = 0; i < outputs.count; ++i, out += row_bytes) {
        const std::int64_t output = outputs.start + i * outputs.step;
        const auto in_word = static_cast<int>(output % kOutputsInWord);
        kernels::codes::kernels().extract_nibbles(
            in_word / 2 + in_word % 2 * 4,
            words + (output / kOutputsInWord - cover[0].start) * row_bytes, out, box[1].count);
      }
    }
  }

  std::optional<Extent> extent(const Box& box) const override {
    return changed(input().extent(words_for(box)));
  }

 private:
  static Box words_for(const Box& box) {
    const std::int64_t first = box[0].start / kOutputsInWord;
    return {{first, box[0].last() / kOutputsInWord - first + 1}, box[1]};
  }
};

StepPtr decode_awq(const StepPtr& weight, const Scaling& layout) {
  const ScaledWeight& parts = *ScaledWeight::of(weight);
  const auto unpacked = [](const StepPtr& words) {
    return std::make_shared<InterleavedOutputs>(transpose_step(words, 0, 1));
  };
  return scaled_step(unpacked(weight), {transpose_step(parts.part(PartRole::Scales), 0, 1),
                                        layout.block, unpacked(parts.part(PartRole::ZeroPoints))});
}

std::int64_t awq_cut_unit(const ScaledWeight& /*weight*/, const Scaling& layout, std::size_t axis) {
  return axis == 0 ? kOutputsInWord : scale_unit(layout, axis);
}

StepPtr cut_awq(const StepPtr& weight, const Scaling& layout, std::size_t axis,
                const Portion& portion) {
  WeightCut cut(weight, layout, axis, portion);
  if (axis == 1) {
    cut.cut_blocks(PartRole::Scales, 0);
    cut.cut_blocks(PartRole::ZeroPoints, 0);
    return std::move(cut).with_codes(StoredAxis{0});
  }
  cut.cut(PartRole::Scales, {1});
  cut.cut(PartRole::ZeroPoints, {1, 1, kOutputsInWord});
  return std::move(cut).with_codes(StoredAxis{1, 1, kOutputsInWord});
}

}  // namespace

Scheme awq_scheme() {
  const auto naming = [](std::string_view codes, std::string_view scales, std::string_view zeros,
                         std::string_view decoded) {
    return Naming{.weight = codes,
                  .holds_codes = is_integer,
                  .telltales = {{scales, PartRole::Scales}},
                  .others = {{zeros, PartRole::ZeroPoints}},
                  .decoded = decoded,
                  .needs_declaration = true};
  };
  // In an MLP with no gate, AutoAWQ divides the activation's output, which is these layers' input.
  std::vector namings{
      naming(".dense_4h_to_h.qweight", ".dense_4h_to_h.scales", ".dense_4h_to_h.qzeros",
             ".dense_4h_to_h.weight"),
      naming(".down_proj.qweight", ".down_proj.scales", ".down_proj.qzeros", ".down_proj.weight"),
      naming(".fc_out.qweight", ".fc_out.scales", ".fc_out.qzeros", ".fc_out.weight"),
      naming(".c_proj.qweight", ".c_proj.scales", ".c_proj.qzeros", ".c_proj.weight")};
  for (Naming& each : namings) {
    for (const std::string_view activation : {".act.scales", ".gelu_impl.scales"})
      each.others.push_back({activation, PartRole::InputDivisors});
  }
  namings.push_back(naming("qweight", "scales", "qzeros", "weight"));
  return {.name = "AWQ",
          .namings = namings,
          .layout = awq_layout,
          .decode = decode_awq,
          .modes = {kAwqMode},
          .transposes_conv1d = true,
          .cut_unit = awq_cut_unit,
          .cut = cut_awq,
          .methods = {"awq"},
          .side_file = kAwqFile,
          .plain_modules_key = "modules_to_not_convert",
          .plain_modules_in_side_file = "/modules_to_not_convert"};
}

}  // namespace loadstone::schemes
