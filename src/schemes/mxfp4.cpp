#include "schemes/mxfp4.h"

#include "core/messages.h"
#include "engine/steps/tiling.h"
#include "loadstone/text.h"

namespace loadstone::schemes {
namespace {

constexpr std::string_view kMxfp4Codes = "_blocks";
constexpr std::string_view kMxfp4Scales = "_scales";
constexpr std::int64_t kMxfp4Values = 32;
constexpr std::int64_t kMxfp4CodeBytes = kMxfp4Values / 2;

Shape mxfp4_shape(Shape scales) {
  scales.back() *= kMxfp4Values;
  return scales;
}

/// gpt-oss has neighbouring values in one byte. ggml has the exponent, and then value `i` in the
/// low half of byte `i` and value `i + 16` in the high half.
class RepackedMxfp4 final : public engine::Step {
 public:
  RepackedMxfp4(const engine::StepPtr& codes, const engine::StepPtr& scales)
      : Step(DType::MXFP4, mxfp4_shape(scales->shape()), {codes, scales}) {}

  void produce(const Box& box, std::byte* out, engine::Worker& worker) const override {
    Box blocks = with_last_axis_scaled(box, 1, kMxfp4Values);
    const std::int64_t count = volume(blocks);
    engine::Scratch for_scales(worker);
    engine::Scratch for_codes(worker);
    std::byte* scales = for_scales.take(count);
    inputs()[1]->produce(blocks, scales, worker);
    blocks.push_back({0, kMxfp4CodeBytes});
    const std::byte* codes = fetch(*inputs()[0], blocks, worker, for_codes);
    constexpr std::byte kLow{0x0F};
    for (std::int64_t block = 0; block < count; ++block, codes += kMxfp4CodeBytes) {
      *out++ = scales[block];
      for (int i = 0; i < kMxfp4CodeBytes / 2; ++i) {
        const std::byte early = codes[i];
        const std::byte late = codes[i + kMxfp4CodeBytes / 2];
        *out++ = (early & kLow) | (late << 4);
        *out++ = (early >> 4) | (late & ~kLow);
      }
    }
  }
};

}  // namespace

std::string_view without_mxfp4_suffix(std::string_view name) {
  for (const std::string_view suffix : {kMxfp4Codes, kMxfp4Scales}) {
    if (name.ends_with(suffix)) return name.substr(0, name.size() - suffix.size());
  }
  return name;
}

engine::StepPtr mxfp4_in_ggml_blocks(const engine::Catalog& catalog, std::size_t index) {
  const std::string stem(without_mxfp4_suffix(catalog.info(index).name));
  const std::size_t codes = catalog.index_of(stem + std::string(kMxfp4Codes));
  const std::size_t scales = catalog.index_of(stem + std::string(kMxfp4Scales));
  if (index == scales) return nullptr;
  Shape wanted = catalog.info(scales).shape;
  wanted.push_back(kMxfp4CodeBytes);
  const DType exponents = catalog.info(scales).dtype;
  if (wanted.size() < 2 || catalog.info(codes).shape != wanted ||
      catalog.info(codes).dtype != DType::U8 ||
      (exponents != DType::U8 && exponents != DType::F8_E8M0)) {
    fail(ErrorCode::ShapeMismatch,
         "{}: it is {} {} beside scales of {}, and MXFP4 is U8 {} beside bytes",
         catalog.describe(codes), catalog.info(codes).dtype_name(),
         to_string(catalog.info(codes).shape), catalog.info(scales).dtype_name(),
         to_string(wanted));
  }
  return std::make_shared<RepackedMxfp4>(catalog.step(codes), catalog.step(scales));
}

}  // namespace loadstone::schemes
