#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>

#include "formats/settings.h"

namespace loadstone::lora {

/// One of PEFT's lists of modules, such as `target_modules`, indexed so that a config may name
/// every module of a large model.
class ModuleList {
 public:
  /// A text is a pattern and no list, and names nothing here.
  explicit ModuleList(const formats::Settings& list);

  /// Whether an entry is the module's name or its last parts. The module may also have lost a
  /// prefix since the list was written.
  bool covers(std::string_view module) const;
  bool has_entry(std::string_view module) const { return entries_.contains(module); }

 private:
  std::set<std::string, std::less<>> entries_;
  /// Each entry backwards, with a dot after it, so that those with one ending are neighbours.
  std::set<std::string, std::less<>> reversed_;
};

}  // namespace loadstone::lora
