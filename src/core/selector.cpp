#include "loadstone/selector.h"

#include <fnmatch.h>

#include <algorithm>

#include "core/stop.h"

namespace loadstone {
namespace {

bool matches(const std::string& glob, const std::string& name) {
  // `fnmatch` would stop at a NUL, so another character stands in for it.
  if (glob.find('\0') != std::string::npos) return false;
  if (name.find('\0') == std::string::npos) {
    return fnmatch(glob.c_str(), name.c_str(), FNM_NOESCAPE) == 0;
  }
  std::string whole = name;
  std::ranges::replace(whole, '\0', '\1');
  return matches(glob, whole);
}

}  // namespace

Selector::Selector(std::vector<std::string> globs) : globs_(std::move(globs)) {}

bool Selector::operator()(const TensorInfo& info) const {
  check_stop();  // Nearly every view asks a selector about each tensor.
  if (predicate_) return predicate_(info);
  return std::ranges::any_of(globs_, [&](const std::string& glob) {
    return glob == info.name || matches(glob, info.name);
  });
}

Selector Selector::operator!() const {
  return [picks = *this](const TensorInfo& info) { return !picks(info); };
}

}  // namespace loadstone
