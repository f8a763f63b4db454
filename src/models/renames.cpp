#include "models/renames.h"

#include <string_view>

namespace loadstone::models {
namespace {

struct ModuleRename {
  std::string_view in_memory;
  std::string_view stored;
  int parts = 1;
  int part = 0;
};

/// A list for each kind of encoder. All the renames of a list apply to one name.
const std::vector<std::vector<ModuleRename>>& module_renames() {
  constexpr ModuleRename kOutput{".attention.o_proj.", ".attention.output.dense."};
  constexpr ModuleRename kQuery{".attention.q_proj.", ".attention.attention.query."};
  constexpr ModuleRename kKey{".attention.k_proj.", ".attention.attention.key."};
  constexpr ModuleRename kValue{".attention.v_proj.", ".attention.attention.value."};
  constexpr ModuleRename kUp{".mlp.fc1.", ".intermediate.dense."};
  constexpr ModuleRename kDown{".mlp.fc2.", ".output.dense."};
  static const std::vector<std::vector<ModuleRename>> all{
      // ViT, and DeiT, BEiT, AST and the others that are built on it.
      {{".layers.", ".encoder.layer."}, kQuery, kKey, kValue, kOutput, kUp, kDown},
      // DINOv2.
      {kQuery,
       kKey,
       kValue,
       kOutput,
       {".mlp.down_proj.", ".mlp.weights_out."},
       {".mlp.gate_proj.", ".mlp.weights_in.", 2, 0},
       {".mlp.up_proj.", ".mlp.weights_in.", 2, 1}},
      // Swin.
      {{kQuery.in_memory, ".attention.self.query."},
       {kKey.in_memory, ".attention.self.key."},
       {kValue.in_memory, ".attention.self.value."},
       kOutput,
       kUp,
       kDown}};
  return all;
}

}  // namespace

std::vector<OtherName> other_names_of(const std::string& name) {
  std::vector<OtherName> others;
  for (const bool to_stored : {true, false}) {
    for (const std::vector<ModuleRename>& renames : module_renames()) {
      OtherName other{'.' + name};
      for (const ModuleRename& each : renames) {
        const std::string_view from = to_stored ? each.in_memory : each.stored;
        const std::size_t start = other.name.find(from);
        if (start == std::string::npos || (!to_stored && each.parts > 1)) continue;
        other.name.replace(start, from.size(), to_stored ? each.stored : each.in_memory);
        if (each.parts > 1) other = {other.name, each.parts, each.part};
      }
      other.name.erase(0, 1);
      if (other.name != name) others.push_back(std::move(other));
    }
  }
  return others;
}

}  // namespace loadstone::models
