#include "models/vision/qwen_vit.h"

#include <fmt/format.h>

#include "models/blocks/decoder.h"
#include "models/blocks/keys.h"

namespace loadstone::models::vision {
namespace {

constexpr KeyRow kOutputSize = size_key("out_hidden_size", "3584");
constexpr KeyRow kMergeSize =
    fixed_key("spatial_merge_size", KeyType::Size, "2").in_gguf("spatial_merge_size");
// The most pixels that a picture keeps, in the older spelling, which wins, and in the newer.
constexpr KeyRow kMostPixels{.key = "max_pixels"};
constexpr KeyRow kPixelLimits{.key = "size", .type = KeyType::Json};

constexpr double kQwenNormEps = 1e-6;  // No config can change it.
constexpr double kLlamaCppRopeTheta = 10'000;
constexpr std::int64_t kLlamaCppMostImageTokens = 4096;

void check_qwen_rope(const Hyperparameters& tower) {
  const formats::Settings& config = tower.text_config();
  const formats::Settings nested = config["rope_parameters"]["rope_theta"];
  const formats::Settings theta = nested.is_set() ? nested : config["rope_theta"];
  if (theta.number().value_or(kLlamaCppRopeTheta) != kLlamaCppRopeTheta) {
    theta.refuse(fmt::format("and llama.cpp always uses {}", kLlamaCppRopeTheta),
                 ErrorCode::Unsupported);
  }
  require_multiple(tower, keys::kHiddenSize.key, 4 * tower.size(keys::kHeads.key),
                   "the rope cuts each head in four");
}

/// The released models allow more pixels than llama.cpp does, and are made for any number. A model
/// with a lower limit may never have seen so many.
void check_most_pixels(const Hyperparameters& tower, gguf::KeyWriter& preprocessor) {
  const formats::Settings older = preprocessor.model()[kMostPixels.key];
  const formats::Settings limit =
      older.is_set() ? older : preprocessor.model()[kPixelLimits.key]["longest_edge"];
  const std::optional<std::int64_t> pixels = limit.integer(1, INT64_MAX);
  if (!pixels) return;
  const std::int64_t side = tower.size(kPatchSize.key) * tower.size(kMergeSize.key);
  const std::int64_t tokens = *pixels / side / side;
  if (tokens >= kLlamaCppMostImageTokens) return;
  preprocessor.warn(
      fmt::format("{} is {}", older.is_set() ? kMostPixels.key : "size.longest_edge", *pixels),
      fmt::format("keeps more pixels unless it is given --image-max-tokens {}", tokens));
}

}  // namespace

KeyRows qwen_vit_keys(const QwenVitDefaults& defaults, const KeyRows& own) {
  return with_keys(
      {keys::kLayers.spelled("depth").with_default(defaults.layers),
       keys::kHiddenSize.with_default(defaults.hidden_size),
       keys::kMlpSize.with_default(defaults.mlp_size),
       keys::kHeads.spelled("num_heads").with_default("16"),
       kPatchSize.with_default(defaults.patch_size), kTowerActivation, kOutputSize, kMergeSize,
       fixed_key("in_channels", KeyType::Size, "3"),
       fixed_key("temporal_patch_size", KeyType::Size, "2"),
       derived_key("merged_size", "hidden_size * spatial_merge_size * spatial_merge_size")},
      own);
}

KeyRows qwen_preprocessor_keys() {
  return preprocessor_keys({kImageMean.with_default("[0.48145466, 0.4578275, 0.40821073]"),
                            kImageStd.with_default("[0.26862954, 0.26130258, 0.27577711]"),
                            kMostPixels, kPixelLimits});
}

TensorRow qwen_patch_row() {
  return {.role = "patch_embedding",
          .hub = "patch_embed.proj.weight",
          .gguf = {},
          .shape = "hidden_size, in_channels, temporal_patch_size, patch_size, patch_size",
          .transforms = {reshape_to("hidden_size, in_channels, patch_size, patch_size")},
          .kind = WeightClass::Table,
          .is_parameter = true};
}

Division qwen_patch_division() {
  return {qwen_patch_row().role, 2, {"v.patch_embd.weight", "v.patch_embd.weight.1"}};
}

TensorRow qwen_qkv_row() {
  return linear_row("qkv_proj", "blocks.{layer}.attn.qkv", "v.blk.{layer}.attn_qkv",
                    "3 * hidden_size, hidden_size");
}

TensorRow qwen_attention_output_row() {
  return linear_row("o_proj", "blocks.{layer}.attn.proj", "v.blk.{layer}.attn_out",
                    "hidden_size, hidden_size");
}

std::vector<std::int64_t> listed_layers(const Hyperparameters& tower, std::string_view key) {
  std::vector<std::int64_t> layers;
  for (const formats::Settings& item : tower.or_default(key).items()) {
    const std::int64_t layer = item.integer(0, INT32_MAX).value_or(-1);
    if (layer <= (layers.empty() ? -1 : layers.back()) || layer >= tower.layer_count()) {
      tower.or_default(key).refuse(
          fmt::format("not some of the tower's {} layers in rising order", tower.layer_count()));
    }
    layers.push_back(layer);
  }
  return layers;
}

void write_qwen_vit(gguf::KeyWriter& encoder, gguf::KeyWriter& preprocessor) {
  const Hyperparameters& tower = encoder.model();
  if (tower.size(kOutputSize.key) != tower.size(kTextHiddenSize)) {
    tower[kOutputSize.key].refuse(
        fmt::format("and the text model's hidden_size is {}", tower.size(kTextHiddenSize)));
  }
  check_qwen_rope(tower);
  check_most_pixels(tower, preprocessor);
  encoder.set_number(keys::kLayerNormEps.gguf, kQwenNormEps);
}

}  // namespace loadstone::models::vision
