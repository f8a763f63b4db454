#pragma once

#include <re2/re2.h>

#include <cstddef>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "formats/budget.h"

namespace loadstone::lora {

/// The keys of PEFT's `rank_pattern` or `alpha_pattern`: regular expressions, each of which matches
/// a module's whole name or the part after any dot. Most are plain names, and a config may have one
/// for every module, so those are looked up and never compiled.
class ModulePatterns {
 public:
  /// `place` begins the messages. What compiling costs is paid from `budget` beforehand.
  ModulePatterns(const std::vector<std::string>& patterns, std::string_view place,
                 formats::Budget& budget);

  /// The index of the first pattern that matches.
  std::optional<std::size_t> find(const std::string& module) const;

 private:
  /// False if the pattern is more than a name, in which a bare dot stands for any character.
  bool add_as_name(std::string_view pattern, std::size_t index);
  std::optional<std::size_t> find_name(std::string_view tail, bool is_whole) const;

  /// By a name with a NUL for each bare dot, and by whether it must match the whole module.
  std::map<std::pair<std::string, bool>, std::size_t> names_;
  /// By the names' length, the places at which they have bare dots.
  std::map<std::size_t, std::set<std::vector<std::size_t>>> wildcards_;
  std::deque<std::pair<std::size_t, const RE2>> expressions_;
};

}  // namespace loadstone::lora
