#include "ops/lora/module_list.h"

namespace loadstone::lora {
namespace {

std::string reversed_path(std::string_view path) {
  return std::string(path.rbegin(), path.rend()) + '.';
}

}  // namespace

ModuleList::ModuleList(const formats::Settings& list) {
  if (list.is_text()) return;
  for (const formats::Settings& item : list.items()) {
    reversed_.insert(reversed_path(*entries_.insert(item.text().value_or("")).first));
  }
}

bool ModuleList::covers(std::string_view module) const {
  const std::string ending = reversed_path(module);
  const auto longer = reversed_.lower_bound(ending);
  if (longer != reversed_.end() && longer->starts_with(ending)) return true;
  for (std::size_t dot = 0; (dot = module.find('.')) != std::string_view::npos;) {
    module.remove_prefix(dot + 1);
    if (has_entry(module)) return true;
  }
  return false;
}

}  // namespace loadstone::lora
