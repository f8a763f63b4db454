#include "loadstone/architectures.h"

#include <algorithm>
#include <array>

#include "models/family.h"

namespace loadstone::models {
namespace {

constexpr std::array<const char*, 5> kFamilyKinds{"dense", "experts", "hybrid", "embedding",
                                                  "vision"};

Architecture architecture_of_family(const Family& family) {
  const auto is_cut = [](const TensorRow& row) { return row.cut.axis >= 0; };
  return {.name = std::string(family.name),
          .title = std::string(family.title),
          .kind = kFamilyKinds.at(static_cast<std::size_t>(family.kind)),
          .model_types = {family.model_types.begin(), family.model_types.end()},
          .gguf = std::string(family.llama_cpp.name),
          .has_mmproj = family.tower != nullptr,
          .loads_as_decoder = family.fits_config && !family.has_experts(),
          .tensor_parallel = std::ranges::any_of(family.tensors, is_cut)};
}

}  // namespace

std::vector<Architecture> architectures() {
  std::vector<Architecture> all(families().size());
  std::ranges::transform(families(), all.begin(), architecture_of_family);
  std::ranges::sort(all, {}, &Architecture::name);
  return all;
}

}  // namespace loadstone::models
