#include "ops/lora/diffusion_names.h"

#include <algorithm>
#include <array>
#include <string_view>

#include "core/messages.h"

namespace loadstone::lora {
namespace {

enum class Component : std::uint8_t { Unmarked, Denoiser, FirstText, SecondText, ThirdText };

struct ComponentPrefix {
  std::string_view prefix;
  Component component;
  std::string_view spelling;
};

constexpr std::string_view kKohya = "kohya's";
constexpr std::string_view kDiffusers = "diffusers'";
constexpr std::string_view kComfy = "ComfyUI's";
constexpr std::string_view kOneFile = "a one-file checkpoint's";

/// The first that a name begins with decides.
constexpr auto kComponentPrefixes = std::to_array<ComponentPrefix>({
    {"lora_unet_", Component::Denoiser, kKohya},
    {"lora_transformer_", Component::Denoiser, kKohya},
    {"lycoris_", Component::Denoiser, kKohya},
    {"lora_te_", Component::FirstText, kKohya},
    {"lora_te1_", Component::FirstText, kKohya},
    {"lora_te2_", Component::SecondText, kKohya},
    {"lora_te3_", Component::ThirdText, kKohya},
    {"unet.", Component::Denoiser, kDiffusers},
    {"transformer.", Component::Denoiser, kDiffusers},
    {"text_encoder.", Component::FirstText, kDiffusers},
    {"text_encoder_2.", Component::SecondText, kDiffusers},
    {"text_encoder_3.", Component::ThirdText, kDiffusers},
    {"diffusion_model.", Component::Denoiser, kComfy},
    {"text_encoders.clip_l.transformer.", Component::FirstText, kComfy},
    {"text_encoders.clip_g.transformer.", Component::SecondText, kComfy},
    {"text_encoders.t5xxl.transformer.", Component::ThirdText, kComfy},
    {"model.diffusion_model.", Component::Denoiser, kOneFile},
    {"cond_stage_model.transformer.", Component::FirstText, kOneFile},
    {"conditioner.embedders.0.transformer.", Component::FirstText, kOneFile},
});

/// Modules by which the layouts of a denoiser differ. The first that occurs in a path decides.
constexpr auto kDenoiserLayouts = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"input_blocks_", "Stability's original UNet"},
    {"middle_block_", "Stability's original UNet"},
    {"output_blocks_", "Stability's original UNet"},
    {"down_blocks_", "diffusers' UNet"},
    {"mid_block_", "diffusers' UNet"},
    {"up_blocks_", "diffusers' UNet"},
    {"double_blocks_", "Black Forest Labs' original Flux"},
    {"single_blocks_", "Black Forest Labs' original Flux"},
    {"joint_blocks_", "Stability's original SD3"},
    {"transformer_blocks_", "a transformer of diffusers"},
});

struct SpelledName {
  ComponentPrefix mark;
  std::string path;  ///< With underscores for dots.

  bool is_of_text() const { return mark.component > Component::Denoiser; }
  /// Empty if no module tells.
  std::string_view denoiser_layout() const {
    const auto found = std::ranges::find_if(kDenoiserLayouts, [&](const auto& each) {
      return path.find(each.first) != std::string::npos;
    });
    return found == kDenoiserLayouts.end() ? "" : found->second;
  }
};

SpelledName spelled_name(std::string_view name) {
  const auto mark = std::ranges::find_if(kComponentPrefixes, [&](const ComponentPrefix& each) {
    return name.starts_with(each.prefix);
  });
  SpelledName spelled{mark == kComponentPrefixes.end() ? ComponentPrefix() : *mark, {}};
  spelled.path = name.substr(spelled.mark.prefix.size());
  std::ranges::replace(spelled.path, '.', '_');
  // CLIP has this level in files, and not in the memory of transformers 5.
  constexpr std::string_view kLevel = "text_model_";
  if (spelled.path.starts_with(kLevel)) spelled.path.erase(0, kLevel.size());
  return spelled;
}

}  // namespace

DiffusionNames::DiffusionNames(const engine::Catalog& model) : model_(model) {
  for (std::size_t i = 0; i < model.size(); ++i)
    by_path_.emplace(spelled_name(model.info(i).name).path, i);
}

std::optional<std::string> DiffusionNames::find(const std::string& name) const {
  const SpelledName wanted = spelled_name(name);
  std::vector<std::string> found;
  for (auto [entry, end] = by_path_.equal_range(wanted.path); entry != end; ++entry) {
    const std::string& stored = model_.info(entry->second).name;
    const Component component = spelled_name(stored).mark.component;
    if (component == wanted.mark.component || component == Component::Unmarked ||
        wanted.mark.component == Component::Unmarked) {
      found.push_back(stored);
    }
  }
  if (found.size() > 1) {
    fail(ErrorCode::DuplicateName, "{}: {} could be any of {}", model_.place(), in_quotes(name),
         listed(found));
  }
  return found.empty() ? std::nullopt : std::optional(found.front());
}

std::string DiffusionNames::hint_for(const std::string& name) const {
  const SpelledName wanted = spelled_name(name);
  const std::string_view layout = wanted.is_of_text() ? "a text encoder" : wanted.denoiser_layout();
  if (wanted.mark.spelling.empty() && layout.empty()) return {};
  std::string hint = fmt::format("\n  that looks like {} spelling{}{}",
                                 wanted.mark.spelling.empty() ? kDiffusers : wanted.mark.spelling,
                                 layout.empty() ? "" : " of the modules of ", layout);
  for (const TensorInfo& info : model_.entries().infos) {
    const SpelledName stored = spelled_name(info.name);
    if (wanted.is_of_text()) {
      if (stored.is_of_text()) return hint;
      continue;
    }
    // A VAE's blocks are named as those of diffusers' UNet are.
    const bool is_vae = stored.path.find("coder_") != std::string::npos &&
                        stored.mark.component == Component::Unmarked;
    if (is_vae || stored.denoiser_layout().empty()) continue;
    if (stored.denoiser_layout() == layout) return hint;
    return fmt::format("{}, and the checkpoint has those of {}", hint, stored.denoiser_layout());
  }
  return wanted.is_of_text() ? hint + "; merge it into the whole pipeline" : hint;
}

}  // namespace loadstone::lora
