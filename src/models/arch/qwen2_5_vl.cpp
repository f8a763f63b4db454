#include "models/blocks/decoder.h"
#include "models/gguf/key_writer.h"
#include "models/vision/tower.h"

namespace loadstone::models {
namespace {

void write_qwen2_5_vl(gguf::KeyWriter& file) {
  constexpr double kNegligibleEps = 1e-5;
  if (file.model().or_default(keys::kRmsNormEps.key).number() > kNegligibleEps) {
    file.warn("rms_norm_eps is large", "takes it for 0");
  }
}

}  // namespace

/// A Qwen2 with a vision tower. For text alone, its rope is Qwen2's.
Family qwen2_5_vl_family() {
  using namespace keys;
  Family family = qwen2_family();
  family.name = "qwen2_5_vl";
  family.title = "Qwen2.5-VL";
  family.kind = FamilyKind::Vision;
  family.model_types = {"qwen2_5_vl", "qwen2_5_vl_text"};
  family.usual_class = "Qwen2_5_VLForConditionalGeneration";
  family.keys =
      decoder_keys({.vocab_size = "152064",
                    .layers = "80",
                    .positions = "32768",
                    .hidden_size = "8192",
                    .mlp_size = "29568",
                    .heads = "64",
                    .key_heads = "8",
                    .eps = "1e-5",
                    .theta = "1e6"},
                   {kFillingHeadDim, kRopeSections.with_default("[16, 24, 24]"), kUsesWindow,
                    kWindow, kFirstWindowedLayer.with_default("80"), kLayerTypes});
  family.fits_config = false;
  family.extras = {{{"*visual.*"}, kVisionTower}};
  family.llama_cpp = {.name = "qwen2vl", .comes_back_as = "qwen2", .write = write_qwen2_5_vl};
  family.tower = &qwen2_5_vl_tower();
  family.mlx_lm = {.needs_text_config = true};
  return family;
}

}  // namespace loadstone::models
