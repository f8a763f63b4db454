// The names that the manual's C++ fragments take for granted, in a namespace for each page.

#pragma once

#include <loadstone/loadstone.h>

namespace ls = loadstone;

namespace cpp_md {
extern const ls::Checkpoint checkpoint, c;
extern const ls::Selector selector;
extern const ls::DType dtype;
extern const int rank, world_size;
void use(float value);
ls::Tensor compute(const std::string& name);
}  // namespace cpp_md

namespace distributed_md {
extern const ls::Checkpoint checkpoint;
extern const int rank, world_size;
}  // namespace distributed_md

namespace lora_md {
extern const ls::Adapter adapter;
}  // namespace lora_md

namespace models_md {
struct Config {};
struct Model {
  Model(const ls::Scope& scope, const Config& config);
};
extern const ls::Checkpoint checkpoint;
extern const ls::Scope root;
extern const Config config;
}  // namespace models_md
