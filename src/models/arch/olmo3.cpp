#include "models/blocks/decoder.h"
#include "models/gguf/model_keys.h"

namespace loadstone::models {

Family olmo3_family() {
  using namespace keys;
  Family family = olmo2_family();
  family.name = "olmo3";
  family.title = "OLMo 3";
  family.model_types = {"olmo3"};
  family.usual_class = "Olmo3ForCausalLM";
  family.keys = with_keys(family.keys,
                          {kRopeTheta.with_default("5e5"), kRopeParameters, kWindow, kLayerTypes});
  family.layer_types = {.period = "4"};
  family.sliding_rope = SlidingRope::Unscaled;
  family.llama_cpp.describes = [](const gguf::ModelKeys& file) { return file.has(gguf::kWindow); };
  family.llama_cpp.period = 4;
  return family;
}

}  // namespace loadstone::models
