#pragma once

#include <string>
#include <vector>

// transformers 5 renames the modules of some vision encoders as it loads them, and undoes that as
// it saves them. An adapter has the names in memory. A known family has its renames in its table.

namespace loadstone::models {

/// A tensor that holds the values of another name.
struct OtherName {
  std::string name;
  /// It holds those values as one of so many equal stretches of its rows.
  int parts = 1;
  int part = 0;
};

/// What files may call the tensor that has this name in memory, and the reverse.
std::vector<OtherName> other_names_of(const std::string& name);

}  // namespace loadstone::models
