#include <fmt/format.h>

#include "models/vision/siglip.h"

namespace loadstone::models {
namespace {

constexpr KeyRow kTokensPerImage{
    .key = "mm_tokens_per_image", .fallback = "256", .place = KeyPlace::Whole};

void write_gemma3_tower(gguf::KeyWriter& encoder, gguf::KeyWriter& /*preprocessor*/) {
  const Hyperparameters& tower = encoder.model();
  vision::refuse_square_mlp(encoder);
  const std::int64_t patches = tower.size(vision::kPatchesPerSide);
  const std::int64_t tokens = vision::whole_root(tower.size(kTokensPerImage.key));
  if (tokens * tokens != tower.size(kTokensPerImage.key) || patches % tokens != 0) {
    tower[kTokensPerImage.key].refuse(
        fmt::format("and {0} by {0} patches cannot be pooled evenly into so many", patches));
  }
  encoder.set_size(vision::kScaleFactorInGguf, patches / tokens);
}

}  // namespace

const Tower& gemma3_tower() {
  static const Tower tower{
      .projector_type = "gemma3",
      .keys = vision::siglip_keys(
          {fixed_key("model_type", KeyType::Text, R"("siglip_vision_model")"), kTokensPerImage}),
      .preprocessor_keys =
          vision::preprocessor_keys({fixed_key("do_pan_and_scan", KeyType::Flag, "false")}),
      .body_prefix = "vision_tower",
      .tensors = vision::siglip_rows(
          {{.role = "projector_norm",
            .hub = "multi_modal_projector.mm_soft_emb_norm",
            .gguf = "mm.soft_emb_norm",
            .shape = "hidden_size",
            .transforms = {kAddOne},
            .kind = WeightClass::Norm,
            .is_head = true},
           // llama.cpp transposes this matrix as it runs, which not every backend can do in BF16.
           {.role = "projector",
            .hub = "multi_modal_projector.mm_input_projection_weight",
            .gguf = "mm.input_projection.weight",
            .shape = "hidden_size, text_hidden_size",
            .kind = WeightClass::Table,
            .is_parameter = true,
            .is_head = true}}),
      .unused = {{{"vision_tower.head.*"}, "SigLIP's pooling head"}},
      .write = write_gemma3_tower};
  return tower;
}

}  // namespace loadstone::models
