#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "formats/pytorch/pickle.h"

namespace loadstone::formats::pytorch {

/// A value within another. With no key, it stands in the other's place.
struct Child {
  std::string key;
  const pickle::Value* value;
  bool is_bookkeeping = false;  ///< Not worth a warning if it holds no array.
};

/// The entries, items and attributes of a value. A module's get the keys of its `state_dict`. An
/// entry whose key cannot be spelled goes by its position: `#0`.
std::vector<Child> children_of(const pickle::Value& value, Budget& budget);

/// Whether it rebuilds a tensor that has a class or attributes of its own. The arguments are the
/// function for the plain tensor, the class, that function's arguments and the attributes.
inline bool rebuilds_subclass(std::string_view callee) {
  return callee.starts_with("torch._tensor._rebuild_from_type") ||
         callee == "torch.tensor._rebuild_from_type";
}

/// Whether it makes an object as protocols 0 and 1 do, from its class, its base and their value.
inline bool reconstructs_object(std::string_view callee) {
  return callee == "copy_reg._reconstructor" || callee == "copyreg._reconstructor";
}

}  // namespace loadstone::formats::pytorch
