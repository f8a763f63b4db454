#include "models/blocks/decoder.h"
#include "models/hyperparameters.h"
#include "models/vision/tower.h"

namespace loadstone::models {
namespace {

/// So many of the first layers each get features from one layer of the tower.
std::int64_t deepstack_layers(const Hyperparameters& model) {
  const formats::Settings layers =
      model.whole_config()["vision_config"]["deepstack_visual_indexes"];
  return layers.is_set() ? std::ssize(layers.items()) : 3;
}

}  // namespace

/// A Qwen3 with a vision tower. For text alone, its rope is Qwen3's.
Family qwen3_vl_family() {
  using namespace keys;
  Family family = qwen3_family();
  family.name = "qwen3_vl";
  family.title = "Qwen3-VL";
  family.kind = FamilyKind::Vision;
  family.model_types = {"qwen3_vl", "qwen3_vl_text"};
  family.usual_class = "Qwen3VLForConditionalGeneration";
  family.keys =
      decoder_keys({.vocab_size = "151936",
                    .layers = "32",
                    .positions = "128000",
                    .hidden_size = "4096",
                    .mlp_size = "22016",
                    .heads = "32",
                    .key_heads = "32",
                    .head_dim = "128",
                    .theta = "5e5"},
                   {kNoAttentionBias, kRopeSections.with_default("[24, 20, 20]"),
                    gguf_size("n_deepstack_layers", {}).with(&KeyRow::compute, deepstack_layers)});
  family.layer_types = {};
  family.fits_config = false;
  family.extras = {{{"*visual.*"}, kVisionTower}};
  family.tower = &qwen3_vl_tower();
  family.llama_cpp = {.name = "qwen3vl", .comes_back_as = "qwen3"};
  family.mlx_lm = {.needs_text_config = true};
  return family;
}

}  // namespace loadstone::models
