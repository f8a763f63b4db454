#pragma once

#include <string_view>
#include <vector>

namespace loadstone::models::gguf {

/// A module that some files have in the place of several, whose rows it holds one after another.
struct FusedModule {
  std::string_view gguf;
  std::vector<std::string_view> roles;
};

/// Null if no file fuses this role.
const FusedModule* fused_module_with(std::string_view role);

}  // namespace loadstone::models::gguf
