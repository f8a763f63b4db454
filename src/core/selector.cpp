#include "loadstone/selector.h"

#include <fnmatch.h>

#include <algorithm>
#include <memory>
#include <set>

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

// A list may name thousands of tensors, so names are looked up and only true globs are tried.
Selector::Selector(std::vector<std::string> globs) : globs_(std::move(globs)) {
  struct Index {
    std::set<std::string> names;
    std::vector<std::string> patterns;
  };
  const auto index = std::make_shared<Index>();
  for (const std::string& glob : globs_) {
    index->names.insert(glob);
    if (glob.find_first_of("*?[") != std::string::npos) index->patterns.push_back(glob);
  }
  predicate_ = [index](const TensorInfo& info) {
    return index->names.contains(info.name) ||
           std::ranges::any_of(index->patterns,
                               [&](const std::string& glob) { return matches(glob, info.name); });
  };
}

bool Selector::operator()(const TensorInfo& info) const {
  check_stop();  // Nearly every view asks a selector about each tensor.
  return predicate_ && predicate_(info);
}

Selector Selector::operator!() const {
  return [picks = *this](const TensorInfo& info) { return !picks(info); };
}

}  // namespace loadstone
