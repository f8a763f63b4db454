#include <algorithm>

#include "models/family.h"

namespace loadstone::models {

// Each of these is defined in the file of its name in arch/.
#define LOADSTONE_FAMILIES(X) \
  X(gemma3)                   \
  X(qwen3)                    \
  X(qwen2)                    \
  X(llama)                    \
  X(qwen3_moe)                \
  X(bert)

#define LOADSTONE_DECLARE_FAMILY(name) Family name##_family();
LOADSTONE_FAMILIES(LOADSTONE_DECLARE_FAMILY)

std::span<const Family> families() {
#define LOADSTONE_LIST_FAMILY(name) name##_family(),
  static const std::vector<Family> table{LOADSTONE_FAMILIES(LOADSTONE_LIST_FAMILY)};
  return table;
}

std::string family_names() {
  std::string names;
  for (const Family& each : families()) names.append(names.empty() ? "" : ", ").append(each.name);
  return names;
}

const TensorRow* find_role(std::span<const TensorRow> rows, std::string_view role) {
  const auto found = std::ranges::find(rows, role, &TensorRow::role);
  return found == rows.end() ? nullptr : &*found;
}

const KeyRow* Family::key(std::string_view wanted) const {
  const auto found = std::ranges::find(keys, wanted, &KeyRow::key);
  return found == keys.end() ? nullptr : &*found;
}

const TensorRow* Family::tensor(std::string_view role) const { return find_role(tensors, role); }

bool Family::has_experts() const { return std::ranges::any_of(tensors, &TensorRow::is_per_expert); }

}  // namespace loadstone::models
