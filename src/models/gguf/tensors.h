#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/catalog.h"
#include "loadstone/model_config.h"

namespace loadstone::models::gguf {

/// How a tensor's values differ in GGUF.
enum class Change : std::uint8_t { None, OneAdded, HalvesInterleaved };

/// One tensor or module under its two names.
struct Counterparts {
  std::string in_gguf;
  std::string in_text_model;  ///< Without `model.`, or whichever prefix a checkpoint has.
  Change change = Change::None;
};

/// The modules of one layer, by their names within it.
std::vector<Counterparts> layer_modules(const Config& config);

/// Every weight and bias that such a model may have, apart from its embedding and its head.
std::vector<Counterparts> inner_tensors(const Config& config);

/// Appends the tensor `index` of `catalog` under `name`, as `step` makes it.
void add_entry(engine::Entries& entries, const engine::Catalog& catalog, std::size_t index,
               std::string name, engine::StepPtr step);

}  // namespace loadstone::models::gguf
