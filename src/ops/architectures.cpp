#include "loadstone/architectures.h"

#include <algorithm>

#include "models/family.h"

namespace loadstone::models {
namespace {

std::string kind_of_family(const Family& family) {
  if (!family.is_decoder) return "embedding";
  return family.has_experts() ? "experts" : "dense";
}

Architecture architecture_of_family(const Family& family) {
  const auto is_cut = [](const TensorRow& row) { return row.cut != Cut::None; };
  return {.name = std::string(family.name),
          .title = std::string(family.title),
          .kind = kind_of_family(family),
          .model_types = {family.model_types.begin(), family.model_types.end()},
          .gguf = std::string(family.llama_cpp.name),
          .loads_as_decoder = family.is_decoder && !family.has_experts(),
          .shards = std::ranges::any_of(family.tensors, is_cut)};
}

}  // namespace

std::vector<Architecture> architectures() {
  std::vector<Architecture> all(families().size());
  std::ranges::transform(families(), all.begin(), architecture_of_family);
  std::ranges::sort(all, {}, &Architecture::name);
  return all;
}

}  // namespace loadstone::models
