#include "formats/settings.h"
#include "models/blocks/decoder.h"

namespace loadstone::models {

Family embeddinggemma_family() {
  Family family = gemma3_family();
  family.name = "embeddinggemma";
  family.title = "EmbeddingGemma";
  family.kind = FamilyKind::Embedding;
  family.model_types = {"gemma3_text"};
  family.describes = [](const formats::Settings& config) {
    return config["use_bidirectional_attention"].flag().value_or(false);
  };
  family.usual_class = "Gemma3TextModel";
  family.keys = with_keys(
      family.keys, {flag_key("use_bidirectional_attention", "false").fixed_in_llama_cpp("true"),
                    keys::kFinalSoftcap.in_gguf({})});
  replace_roles(family.tensors, {kHeadRole});
  family.is_causal = family.fits_config = false;
  family.extras = {{{"lm_head.*"}, "its head"}};
  family.llama_cpp = {
      .name = "gemma-embedding", .period = 6, .needs_window = true, .has_dense_modules = true};
  family.tower = nullptr;
  return family;
}

}  // namespace loadstone::models
