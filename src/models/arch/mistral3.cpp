#include "models/blocks/decoder.h"

namespace loadstone::models {

/// A Mistral with a vision tower.
Family mistral3_family() {
  Family family = mistral_family();
  family.name = "mistral3";
  family.title = "Mistral Small 3";
  family.model_types = {"mistral3", "mistral"};
  family.other_classes = {"Mistral3For"};
  family.keys = with_keys(family.keys, {keys::kTied.with_default("true"),
                                        fixed_key("model_type", KeyType::Text, R"("mistral")")});
  family.llama_cpp.describes = nullptr;
  return family;
}

}  // namespace loadstone::models
