#include "models/family.h"

namespace loadstone::models {

/// Nothing in a config tells a reranker from Qwen3, so only `--architecture` picks this family.
Family qwen3_reranker_family() {
  Family family = qwen3_family();
  family.name = "qwen3_reranker";
  family.title = "Qwen3-Reranker";
  family.kind = FamilyKind::Embedding;
  family.llama_cpp.always_ranks = true;
  return family;
}

}  // namespace loadstone::models
