#pragma once

#include <re2/re2.h>

#include <fmt/format.h>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "formats/budget.h"
#include "formats/settings.h"
#include "loadstone/options.h"

namespace loadstone::lora {

/// The keys of PEFT's `rank_pattern` or `alpha_pattern`: regular expressions, each of which matches
/// a module's whole name or the part after any dot. Most are plain names, and a config may have one
/// for every module, so those are looked up and never compiled.
class ModulePatterns {
 public:
  /// `place` begins the messages. What compiling costs is paid from `budget` beforehand.
  ModulePatterns(const std::vector<std::string>& patterns, std::string_view place,
                 formats::Budget& budget, const Limits& limits);

  /// The index of the first pattern that matches. Throws once matching has cost far more than the
  /// patterns and the names so far are long.
  std::optional<std::size_t> find(const std::string& module);

 private:
  /// Where in a module's name a plain name may begin.
  enum class Start : std::uint8_t { Anywhere, AtPart, AtBeginning };

  /// False if the pattern is more than a name, in which a bare dot stands for any character.
  bool add_as_name(std::string_view pattern, std::size_t index);
  std::optional<std::size_t> find_name(std::string_view module) const;

  std::string place_;
  std::map<std::pair<std::string, Start>, std::size_t> names_;  // With a NUL for each bare dot.
  /// Each length that a name has, with the places of its bare dots.
  std::set<std::pair<std::size_t, std::vector<std::size_t>>> wildcards_;
  std::deque<std::pair<std::size_t, const RE2>> expressions_;
  double work_per_byte_;
  double work_left_;  // In steps of an expression, each for one letter.
};

/// A setting that `rank_pattern` or `alpha_pattern` overrides for some modules.
class PerModule {
 public:
  PerModule(const formats::Settings& config, std::string_view key, std::string_view patterns_key,
            formats::Budget& budget, const Limits& limits)
      : usual_(config[key]),
        overrides_(config[patterns_key]),
        keys_(overrides_.keys_as_written()),
        patterns_(keys_, fmt::format("{}: {}", config.file(), patterns_key), budget, limits) {}

  formats::Settings of(const std::string& module) {
    const std::optional<std::size_t> first = patterns_.find(module);
    return first ? overrides_[keys_[*first]] : usual_;
  }

 private:
  formats::Settings usual_;
  formats::Settings overrides_;
  std::vector<std::string> keys_;
  ModulePatterns patterns_;
};

}  // namespace loadstone::lora
