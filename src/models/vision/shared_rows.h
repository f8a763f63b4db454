#pragma once

#include <cstdint>

#include "models/gguf/key_writer.h"
#include "models/vision/tower.h"

// The rows and the checks that towers share.

namespace loadstone::models::vision {

inline constexpr KeyRow kImageSize{.key = "image_size", .gguf = "image_size"};
inline constexpr KeyRow kPatchSize{.key = "patch_size", .gguf = "patch_size"};
/// llama.cpp has a choice of these in a tower, so the row fixes none.
inline constexpr KeyRow kTowerActivation{
    .key = "hidden_act", .type = KeyType::Text, .fallback = R"("gelu_pytorch_tanh")"};

inline constexpr KeyRow kImageMean{
    .key = "image_mean", .type = KeyType::Json, .fallback = "0.5", .gguf = "image_mean"};
inline constexpr KeyRow kImageStd{
    .key = "image_std", .type = KeyType::Json, .fallback = "0.5", .gguf = "image_std"};
inline constexpr KeyRow kNormalizes = flag_key("do_normalize", "true");
inline constexpr KeyRow kRescales = flag_key("do_rescale", "true");
inline constexpr KeyRow kRescaleFactor{
    .key = "rescale_factor", .type = KeyType::Number, .fallback = "0.00392156862745098"};

/// The keys of every image processor. Each of `own` replaces its namesake, or is added.
KeyRows preprocessor_keys(const KeyRows& own);

/// A matrix with a bias.
TensorRow linear_row(std::string_view role, std::string_view hub, std::string_view gguf,
                     std::string_view shape);
/// A layer norm, which has a bias.
TensorRow layer_norm_row(std::string_view role, std::string_view hub, std::string_view gguf,
                         std::string_view size = "hidden_size");

/// Rounded down.
std::int64_t whole_root(std::int64_t number);

/// Throws unless the size is a multiple of `divisor`, which `divisor_name` explains.
void require_multiple(const Hyperparameters& tower, std::string_view key, std::int64_t divisor,
                      std::string_view divisor_name);

/// For most types of projector, llama.cpp takes an MLP that does not widen for one from an old
/// file, and swaps its two matrices.
void refuse_square_mlp(const gguf::KeyWriter& encoder);

}  // namespace loadstone::models::vision
