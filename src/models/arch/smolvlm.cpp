#include "models/blocks/decoder.h"
#include "models/vision/tower.h"

namespace loadstone::models {

/// A Llama with a vision tower.
Family smolvlm_family() {
  Family family = llama_family();
  family.name = "smolvlm";
  family.title = "SmolVLM and Idefics3";
  family.kind = FamilyKind::Vision;
  family.model_types = {"smolvlm", "idefics3", "llama"};
  family.other_classes = {"SmolVLMFor", "Idefics3For"};
  family.keys.push_back(fixed_key("model_type", KeyType::Text, R"("llama")"));
  family.extras = {{{"*vision_model.*", "*connector.*"}, kVisionTower}};
  family.multimodal_prefix = "model.text_model";
  family.tower = &smolvlm_tower();
  family.llama_cpp.on_failure = OnFailure::WritesPlainTensors;
  family.mlx_lm = {.has_model = false};
  return family;
}

}  // namespace loadstone::models
