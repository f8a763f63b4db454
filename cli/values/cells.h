#pragma once

#include <string>
#include <vector>

#include "loadstone/checkpoint.h"
#include "values/subscript.h"

namespace loadstone::cli {

/// Reads single runs of one tensor's stored values, as text. A value's text parses back to it.
class CellReader {
 public:
  CellReader(const Checkpoint& checkpoint, const std::string& name);

  /// Each of the `axes` picks one position, except that one may pick more.
  std::vector<std::string> read(const std::vector<Positions>& axes) const;

 private:
  Tensor load(Slices slices) const;

  TensorInfo info_;
  Checkpoint view_;
};

}  // namespace loadstone::cli
