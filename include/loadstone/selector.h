#pragma once

#include <concepts>
#include <functional>
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "loadstone/export.h"
#include "loadstone/tensor_info.h"

namespace loadstone {

/// Picks tensors: by name or shell glob (`*` also matches dots), by any of several, or by a
/// predicate.
class LOADSTONE_API Selector {
 public:
  Selector(std::vector<std::string> globs);
  Selector(std::initializer_list<std::string> globs) : Selector(std::vector(globs)) {}
  Selector(std::string glob) : Selector(std::vector{std::move(glob)}) {}
  Selector(const char* glob) : Selector(std::string(glob)) {}
  template <std::predicate<const TensorInfo&> Predicate>
    requires(!std::same_as<Predicate, Selector>)
  Selector(Predicate predicate) : predicate_(std::move(predicate)) {}

  bool operator()(const TensorInfo& info) const;
  /// Picks what this selector does not.
  Selector operator!() const;
  /// Empty for a predicate.
  const std::vector<std::string>& globs() const noexcept { return globs_; }

 private:
  std::vector<std::string> globs_;
  std::function<bool(const TensorInfo&)> predicate_;
};

}  // namespace loadstone
