// A LoRA in one file with no config, as kohya's scripts, diffusers and ComfyUI write them.

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/messages.h"
#include "core/stop.h"
#include "engine/steps/steps.h"
#include "loadstone/text.h"
#include "ops/lora/layouts.h"
#include "ops/lora/module_patterns.h"

namespace loadstone::lora {
namespace {

/// diffusers saves PEFT's config under this key, with each component's name before its keys.
constexpr const char* kDiffusersConfig = "lora_adapter_metadata";

/// diffusers once kept the adapters of an attention in its processor: `processor.to_q_lora.up`.
std::string without_processor(std::string name) {
  static const RE2 output(R"(\.processor\.to_out_lora\.)");
  static const RE2 other(R"(\.processor\.(\w+)_lora\.)");
  if (!RE2::Replace(&name, output, ".to_out.0.lora.")) RE2::Replace(&name, other, R"(.\1.lora.)");
  return name;
}

[[noreturn]] void refuse_one_file_tensor(const Catalog& tensors, std::size_t index) {
  static const std::array<std::pair<const char*, const char*>, 7> kOthers{{
      {".hada_", "LyCORIS's LoHa"},
      {".lokr_", "LyCORIS's LoKr"},
      {".lora_mid.", "a LoCon with a Tucker core"},
      {".oft_", "an OFT adapter"},
      {"_lora1.", "XLabs's layout for Flux"},
      {"_lora2.", "XLabs's layout for Flux"},
      {"emb_params", "a textual inversion"},
  }};
  for (const auto& [telltale, layout] : kOthers) {
    if (tensors.info(index).name.find(telltale) == std::string::npos) continue;
    fail(ErrorCode::Unsupported, "{}: it looks like part of {}, which is not merged",
         tensors.describe(index), layout);
  }
  fail(ErrorCode::TensorUnused,
       "{}: it is no part of a LoRA as kohya's scripts, diffusers or ComfyUI name them, such as "
       "MODULE.lora_down.weight or MODULE.lora_A.weight",
       tensors.describe(index));
}

class OneFileReader {
 public:
  OneFileReader(const Catalog& tensors, AdapterContents& contents)
      : tensors_(tensors), contents_(contents), limits_(tensors.origin().description.limits) {}

  void read() {
    for (std::size_t i = 0; i < tensors_.size(); ++i) collect(i);
    const TensorMap alphas = tensors_.view(std::move(alphas_)).load({.dtype = DType::F64});
    for (auto& [module, update] : contents_.updates) {
      check_stop();
      orient_magnitudes(module, update);
      require_factors(contents_, module, update);
      const std::int64_t rank = update.a->shape().empty() ? 1 : update.rank();
      const auto alpha = alphas.find(module);
      update.scale = alpha == alphas.end()
                         ? scale_in_metadata(module, rank)
                         : peft_scale(alpha->second.span<double>().front(), rank, false);
      check_update(contents_, module, update, rank, update.magnitudes != nullptr);
    }
  }

 private:
  void collect(std::size_t index) {
    static const RE2 part(
        R"((.+?)\.(?:lora(?:_linear_layer\.|[._])(down|up|A|B)(?:\.[^.]+)?\.(weight|bias))"
        R"(|(alpha|diff|diff_b|dora_scale|lora_magnitude_vector)(?:\.default\w*)?(?:\.weight)?))");
    std::string module;
    std::string factor;
    std::string kind;
    std::string other;
    const std::string name = without_processor(without_peft_wrappers(tensors_.info(index).name));
    if (!RE2::FullMatch(name, part, &module, &factor, &kind, &other))
      refuse_one_file_tensor(tensors_, index);
    if (other.starts_with("diff")) {
      const char* suffix = other == "diff" ? ".weight" : ".bias";
      return take_part(contents_.differences[module + suffix], tensors_, index);
    }
    Update& update = contents_.updates[module];
    if (other == "alpha") {
      if (element_count(tensors_.info(index).shape) != 1)
        fail(ErrorCode::Malformed, "{}: it is not one number", tensors_.describe(index));
      alphas_.add(module, engine::cast_step(tensors_.step(index), DType::F64));
    } else if (!other.empty()) {
      take_part(update.magnitudes, tensors_, index);
      if (other == "dora_scale") update.lengths = Update::Lengths::OfInputs;
    } else if (factor == "down" || factor == "A") {
      if (kind == "bias") refuse_one_file_tensor(tensors_, index);
      take_part(update.a, tensors_, index);
    } else {
      take_part(kind == "bias" ? update.bias : update.b, tensors_, index);
    }
  }

  /// LyCORIS's `dora_scale` is [outputs, 1] or [1, inputs].
  void orient_magnitudes(const std::string& module, Update& update) const {
    if (update.lengths != Update::Lengths::OfInputs) return;
    const Shape shape = update.magnitudes->shape();
    update.magnitudes = engine::reshape_step(update.magnitudes, {element_count(shape)});
    if (shape.size() < 2 || shape.front() != 1) {
      update.lengths = Update::Lengths::OfOutputs;
    } else if (update.a && element_count(update.a->shape()) != update.rank() * shape[1]) {
      fail(ErrorCode::Unsupported,
           "{}: module {} has a magnitude for each input channel of a kernel, which is not merged",
           contents_.place, in_quotes(module));
    }
  }

  /// With no alpha anywhere, every tool takes it to be the rank.
  double scale_in_metadata(const std::string& module, std::int64_t rank) {
    const Metadata& metadata = tensors_.origin().description.metadata;
    const auto text = metadata.find(kDiffusersConfig);
    if (text == metadata.end()) return 1;
    if (!config_) {
      config_ = formats::Settings::parse(
          text->second.text(), fmt::format("{}: its {}", contents_.place, kDiffusersConfig));
      budget_.emplace(config_->file(), config_->file_size(), "its patterns",
                      limits_.metadata_bytes);
    }
    std::string component = module.substr(0, module.find('.') + 1);
    if (!(*config_)[component + "lora_alpha"].exists()) component.clear();
    PerModule& alphas = alphas_by_component_
                            .try_emplace(component, *config_, component + "lora_alpha",
                                         component + "alpha_pattern", *budget_, limits_)
                            .first->second;
    const std::optional<double> alpha = alphas.of(module.substr(component.size())).number();
    return alpha ? peft_scale(*alpha, rank, (*config_)[component + "use_rslora"].flag() == true)
                 : 1;
  }

  const Catalog& tensors_;
  AdapterContents& contents_;
  const Limits& limits_;
  engine::Entries alphas_;  // By module.
  std::optional<formats::Settings> config_;
  std::optional<formats::Budget> budget_;
  std::map<std::string, PerModule> alphas_by_component_;
};

}  // namespace

bool has_one_file_names(const Catalog& tensors) {
  static const RE2 own(R"(\.lora_down\.weight$|^lora_.*\.alpha$)");
  return std::ranges::any_of(tensors.entries().infos, [](const TensorInfo& info) {
    return RE2::PartialMatch(info.name, own);
  });
}

void read_one_file(const Catalog& tensors, AdapterContents& contents) {
  contents.has_diffusion_names = true;
  OneFileReader(tensors, contents).read();
}

}  // namespace loadstone::lora
