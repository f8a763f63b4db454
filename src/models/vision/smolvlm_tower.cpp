#include <fmt/format.h>

#include "models/blocks/keys.h"
#include "models/vision/siglip.h"

namespace loadstone::models {
namespace {

constexpr KeyRow kShuffleFactor{.key = "scale_factor",
                                .fallback = "2",
                                .place = KeyPlace::Whole,
                                .gguf = vision::kScaleFactorInGguf};
// A picture is resized to the first of these, and then cut into tiles of the second.
constexpr KeyRow kPictureSize{
    .key = "size", .type = KeyType::Json, .fallback = R"({"longest_edge": 1456})"};
constexpr KeyRow kTileSize{
    .key = "max_image_size", .type = KeyType::Json, .fallback = R"({"longest_edge": 364})"};

std::int64_t longest_edge(const Hyperparameters& preprocessor, const KeyRow& row) {
  const formats::Settings edge = preprocessor.or_default(row.key)["longest_edge"];
  if (!edge.is_set()) edge.refuse("and the model needs it");
  return *edge.integer(1, INT32_MAX);
}

void write_smolvlm_tower(gguf::KeyWriter& encoder, gguf::KeyWriter& preprocessor) {
  const Hyperparameters& tower = encoder.model();
  vision::refuse_square_mlp(encoder);
  const std::int64_t patches = tower.size(vision::kPatchesPerSide);
  if (patches % tower.size(kShuffleFactor.key) != 0) {
    tower[kShuffleFactor.key].refuse(
        fmt::format("which does not divide the {} patches of a side", patches));
  }
  encoder.set_size("preproc_image_size", longest_edge(preprocessor.model(), kPictureSize));
  const std::int64_t tile = longest_edge(preprocessor.model(), kTileSize);
  const std::int64_t image_size = tower.size(vision::kImageSize.key);
  if (tile == image_size) return;
  preprocessor.warn(fmt::format("{}.longest_edge is {}", kTileSize.key, tile),
                    fmt::format("cuts tiles of the tower's image_size, {}", image_size));
}

}  // namespace

const Tower& smolvlm_tower() {
  static const Tower tower{
      .projector_type = "idefics3",
      .keys = vision::siglip_keys({keys::kHiddenSize.with_default("1152"),
                                   keys::kHeads.with_default("16"),
                                   vision::kPatchSize.with_default("32"), kShuffleFactor}),
      .preprocessor_keys = vision::preprocessor_keys(
          {kPictureSize, kTileSize, fixed_key("do_image_splitting", KeyType::Flag, "true")}),
      .body_prefix = "vision_model",
      .tensors = vision::siglip_rows(
          {{.role = "projector",
            .hub = "connector.modality_projection.proj",
            .gguf = "mm.model.fc",
            .shape = "text_hidden_size, hidden_size * scale_factor * scale_factor",
            .is_head = true}}),
      .write = write_smolvlm_tower};
  return tower;
}

}  // namespace loadstone::models
