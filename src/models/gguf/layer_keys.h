#pragma once

#include "models/family.h"

// Which layers have full attention, and the window of the others, in both directions.

namespace loadstone::models::gguf {

void write_layer_types(KeyWriter& file);
void read_layer_types(ConfigMaker& config);

}  // namespace loadstone::models::gguf
