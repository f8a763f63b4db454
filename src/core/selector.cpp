#include "loadstone/selector.h"

#include <re2/re2.h>

#include <algorithm>
#include <deque>
#include <memory>
#include <set>

#include "core/stop.h"

namespace loadstone {
namespace {

/// Translates what lies between a glob's brackets.
std::string to_character_class(re2::StringPiece members) {
  static const RE2 member(R"((?s)(\[:[a-z]+:\]|-)|(.))");
  std::string regex = RE2::Consume(&members, "[!^]") ? "[^" : "[";
  for (std::string kept, literal; RE2::Consume(&members, member, &kept, &literal);)
    regex += kept + RE2::QuoteMeta(literal);
  return regex + ']';
}

/// The glob is a shell's, except that a backslash is itself. A bracket that is not closed is too.
std::string to_regex(re2::StringPiece glob) {
  static const RE2 token(R"((?s)\[((?:[!^](?:\[:[a-z]+:\]|.)|\[:[a-z]+:\]|[^!^]))"
                         R"((?:\[:[a-z]+:\]|[^\]])*)\]|(.|\C))");
  std::string regex = "(?s)";
  for (std::string members, single; RE2::Consume(&glob, token, &members, &single);) {
    if (!members.empty()) {
      regex += to_character_class(members);
    } else {
      // \C is any byte, since a name need not be valid UTF-8.
      regex += single == "*" ? "\\C*" : single == "?" ? "." : RE2::QuoteMeta(single);
    }
  }
  return regex;
}

}  // namespace

// A list may name thousands of tensors, so names are looked up and only true globs are tried.
Selector::Selector(std::vector<std::string> globs) : globs_(std::move(globs)) {
  struct Index {
    std::set<std::string> names;
    std::deque<RE2> patterns;
  };
  const auto index = std::make_shared<Index>();
  for (const std::string& glob : globs_) {
    index->names.insert(glob);
    // One that cannot be compiled, such as [z-a], matches nothing.
    if (glob.find_first_of("*?[") != std::string::npos)
      index->patterns.emplace_back(to_regex(glob), RE2::Quiet);
  }
  predicate_ = [index](const TensorInfo& info) {
    return index->names.contains(info.name) ||
           std::ranges::any_of(index->patterns, [&](const RE2& pattern) {
             return RE2::FullMatch(info.name, pattern);
           });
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
