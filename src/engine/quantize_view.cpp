#include <re2/re2.h>

#include <algorithm>
#include <map>

#include "core/messages.h"
#include "core/strings.h"
#include "engine/copies.h"
#include "engine/main_dtype.h"
#include "engine/quantization/encode_steps.h"
#include "engine/quantization/ggml_recipes.h"
#include "engine/quantization/mlx.h"
#include "engine/quantization/scaled_weight.h"
#include "engine/remake.h"
#include "engine/steps/steps.h"
#include "formats/config_edits.h"
#include "formats/sets/side_files.h"

namespace loadstone {
namespace {

using engine::Catalog;
using engine::Entries;
using engine::StepPtr;
using formats::is_quantized;
using formats::Role;
namespace mlx = engine::mlx;

/// The checkpoint as it is stored and as it is decoded, and what has been made of it so far.
class Quantizer {
 public:
  Quantizer(const Checkpoint& checkpoint, const Selector& keep)
      : stored_(Catalog::of(checkpoint)),
        keep_(keep),
        view_(checkpoint.dequantize({.keep = keep})) {}

  Checkpoint to_blocks(const engine::GgmlRecipe& recipe) {
    const auto dtypes = engine::choose_dtypes(recipe, view_.infos(), view_.metadata());
    for (std::size_t i = 0; i < view_.size(); ++i) {
      const std::size_t before = stored_.index_of(decoded().info(i).name);
      const std::optional<DType> dtype = dtypes[i];
      if (!dtype || keep_(stored_.info(before))) {
        pass(i);
      } else if (*dtype == stored_.info(before).dtype) {
        entries_.add(stored_.info(before), stored_.step(before));
        ++chosen_;
      } else {
        const StepPtr values = values_of(i);
        StepPtr& step = tied_[{stored_.step(before), *dtype}].words;
        if (!step) {
          step = *dtype == DType::F16 ? engine::cast_step(values, *dtype)
                                      : engine::encode_blocks_step(values, *dtype);
        }
        add_made(entries_, decoded().info(i).name, step);
      }
    }
    finish(recipe.name);
    formats::Description description = decoded().origin().description;
    const auto naming_recipe = [&](Metadata metadata) {
      if (chosen_ != 0 && metadata.contains("general.architecture")) {
        metadata[engine::kGgufFileType] = recipe.file_type;
        metadata["general.quantization_version"] = std::uint32_t{2};
      }
      return metadata;
    };
    description.metadata = naming_recipe(std::move(description.metadata));
    if (auto& kept = description.gguf_metadata)
      kept = std::make_shared<Metadata>(naming_recipe(*kept));
    return decoded().view(std::move(description), std::move(entries_));
  }

  Checkpoint to_affine(std::string_view type, int bits, std::int64_t group) {
    const DType usual = engine::main_float_dtype(stored_.entries().infos).value_or(DType::F32);
    formats::Description description = decoded().origin().description;
    for (std::size_t i = 0; i < view_.size(); ++i) {
      const TensorInfo& info = decoded().info(i);
      const std::size_t before = stored_.index_of(info.name);
      if (!is_mlx_matrix(info, group) || keep_(stored_.info(before))) {
        chosen_ += info.quantization == formats::kMlx ? 1 : 0;
        pass(i);
      } else if (!drops_tied_head(info, description.made_files)) {
        const DType own = is_quantized(stored_.info(before)) ? usual : info.dtype;
        const bool is_half = own == DType::F16 || own == DType::BF16;
        add_affine(i, {"affine", bits, info.shape}, group, is_half ? own : DType::F32);
      }
    }
    finish(type);
    entries_.scales_changed = true;
    return decoded().view(std::move(description), std::move(entries_));
  }

 private:
  const Catalog& decoded() const { return Catalog::of(view_); }

  void pass(std::size_t index) { entries_.add(decoded().info(index), decoded().step(index)); }

  /// Of a weight that has been chosen.
  StepPtr values_of(std::size_t index) {
    const TensorInfo& info = decoded().info(index);
    ++chosen_;
    if (is_quantized(stored_.info(stored_.index_of(info.name)))) ++requantized_;
    return engine::reshape_step(engine::cast_step(decoded().step(index), DType::F32), info.shape);
  }

  /// The weights of MLX's linear layers, embeddings and stacked experts. Its models differ on
  /// routers, and each of them loads one that is not quantised.
  static bool is_mlx_matrix(const TensorInfo& info, std::int64_t group) {
    static const RE2 stays(
        R"((norm|\.gate|\.router)\.weight$|vision_tower\.|multi_modal_projector\.)", RE2::Latin1);
    const std::size_t rank = info.name.find(".switch_mlp.") == std::string::npos ? 2 : 3;
    return dtype_info(info.dtype).kind == DTypeKind::Float && info.quantization.empty() &&
           (info.name.ends_with(".weight") || info.name == "weight") && info.shape.size() == rank &&
           info.bytes != 0 && info.shape.back() % group == 0 &&
           !RE2::PartialMatch(info.name, stays);
  }

  /// mlx-lm passes over a tied head's weight, and refuses its scales. As in transformers, a stored
  /// head is tied only if it is a true copy; otherwise the config is untied.
  bool drops_tied_head(const TensorInfo& info, formats::MadeFiles& files) const {
    constexpr std::string_view kEmbedding = "model.embed_tokens.weight";
    if (info.name != "lm_head.weight" || !view_.contains(kEmbedding)) return false;
    const std::optional<formats::Settings> config = decoded().origin().config();
    if (!config || !(*config)["tie_word_embeddings"].flag().value_or(false)) return false;
    if (engine::is_copy_of(view_, info, view_.info(kEmbedding), {})) {
      warn(in_quotes(info.name) +
           " is left out, since it is a copy of the embedding it is tied to");
      return true;
    }
    warn(fmt::format("the config ties {} to the embedding, but they differ; it is untied",
                     in_quotes(info.name)));
    files[std::string(formats::kConfigFile)] =
        formats::config_untied(*view_.side_file(formats::kConfigFile));
    return false;
  }

  void add_affine(std::size_t index, Scaling layout, std::int64_t group, DType scale_dtype) {
    const std::string& name = decoded().info(index).name;
    layout.block = Shape(layout.shape.size(), 1);
    layout.block.back() = group;
    const StepPtr values = values_of(index);
    engine::AffineSteps& steps = tied_[{decoded().step(index), DType::U32}];
    if (!steps.words) {
      steps = engine::encode_affine_steps(values, layout, scale_dtype);
      steps.words = std::make_shared<engine::ScaledWeight>(
          steps.words, engine::ScaledWeight::Recipe{
                           .scheme = formats::kMlx,
                           .name = name,
                           .parts = {{Role::Scales, steps.scales}, {Role::Biases, steps.biases}},
                           .layout = std::move(layout)});
    }
    const std::string stem = name.substr(0, name.rfind("weight"));
    add_made(entries_, name, steps.words, formats::kMlx);
    add_made(entries_, stem + "scales", steps.scales, formats::kMlx);
    add_made(entries_, stem + "biases", steps.biases, formats::kMlx);
  }

  void warn(const std::string& text) const {
    stored_.origin().warn({WarningCode::Ignored, fmt::format("{}: {}", stored_.place(), text)});
  }

  void finish(std::string_view type) const {
    if (chosen_ == 0) {
      warn(fmt::format("nothing is quantised: {} takes matrices whose names end in \"weight\"",
                       type));
    }
    if (requantized_ != 0) {
      warn(fmt::format("{} of the weights were quantised already, so they lose precision twice",
                       grouped(requantized_)));
    }
  }

  const Catalog& stored_;
  const Selector& keep_;
  Checkpoint view_;
  Entries entries_;
  std::map<std::pair<StepPtr, DType>, engine::AffineSteps> tied_;  // Tied weights stay tied.
  std::size_t chosen_ = 0;
  std::size_t requantized_ = 0;
};

bool is_affine_already(const Checkpoint& checkpoint, const TensorInfo& info, int bits,
                       std::int64_t group) {
  if (info.quantization != formats::kMlx || info.dtype != DType::U32) return false;
  const std::optional<Scaling> layout = checkpoint.scaling(info.name);
  return layout && layout->mode == "affine" && layout->bits == bits &&
         layout->block.back() == group;
}

}  // namespace

Checkpoint Checkpoint::quantize(std::string_view type, const QuantizeOptions& options) const {
  const std::string wanted = to_lower(type);
  std::string known;
  for (const engine::GgmlRecipe& recipe : engine::ggml_recipes()) {
    known += fmt::format("{}, ", recipe.name);
    if (to_lower(recipe.name) != wanted) continue;
    if (options.group_size != 0) {
      fail(ErrorCode::InvalidArgument, "{} takes no group size; MLX's types do", recipe.name);
    }
    return Quantizer(*this, options.keep).to_blocks(recipe);
  }
  for (const int bits : mlx::kAffineBits) {
    const std::string name = fmt::format("mlx-{}", bits);
    known += name + (bits == mlx::kAffineBits.back() ? "" : ", ");
    if (name != wanted) continue;
    const std::int64_t group = options.group_size == 0 ? mlx::kDefaultGroup : options.group_size;
    if (std::ranges::count(mlx::kAffineGroups, group) == 0) {
      fail(ErrorCode::InvalidArgument, "MLX's group size is 32, 64 or 128, not {}", group);
    }
    const Selector stays = [&](const TensorInfo& info) {
      return options.keep(info) || is_affine_already(*this, info, bits, group);
    };
    return Quantizer(*this, stays).to_affine(name, bits, group);
  }
  fail(ErrorCode::InvalidArgument, "cannot quantise to {}; the types are {}", in_quotes(type),
       known);
}

}  // namespace loadstone
