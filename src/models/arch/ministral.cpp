#include "models/family.h"
#include "models/gguf/model_keys.h"

namespace loadstone::models {

/// A Mistral of which only some layers slide.
Family ministral_family() {
  Family family = mistral_family();
  family.name = "ministral";
  family.title = "Ministral";
  family.model_types = {"ministral"};
  family.usual_class = "MinistralForCausalLM";
  family.llama_cpp.describes = [](const gguf::ModelKeys& file) {
    return file.has(gguf::kWindowPattern);
  };
  family.mlx_lm = {.has_model = false};
  return family;
}

}  // namespace loadstone::models
