#include "loadstone/selector.h"

#include <fnmatch.h>

#include <algorithm>

namespace loadstone {

Selector::Selector(std::vector<std::string> globs) : globs_(std::move(globs)) {}

bool Selector::operator()(const TensorInfo& info) const {
  if (predicate_) return predicate_(info);
  return std::ranges::any_of(globs_, [&](const std::string& glob) {
    return glob == info.name || fnmatch(glob.c_str(), info.name.c_str(), FNM_NOESCAPE) == 0;
  });
}

Selector Selector::operator!() const {
  return [picks = *this](const TensorInfo& info) { return !picks(info); };
}

}  // namespace loadstone
