#include "models/names.h"

namespace loadstone::models {

Scope text_scope(const Scope& root) {
  // The last is a model that was saved without its head.
  for (const char* prefix : {"model", "language_model.model", "model.language_model",
                             "model.language_model.model", "language_model", ""}) {
    Scope text = root / prefix;
    if (text.contains("norm.weight") || text.contains("embed_tokens.weight")) return text;
  }
  return root / "model";
}

Scope head_scope(const Scope& root) {
  for (const char* prefix : {"language_model.lm_head", "model.language_model.lm_head"}) {
    if ((root / prefix).contains("weight")) return root / prefix;
  }
  return root / "lm_head";
}

Selector vision_tensors() { return {"*vision_tower.*", "*multi_modal_projector.*"}; }

}  // namespace loadstone::models
