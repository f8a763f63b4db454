#include "engine/replace_each.h"

#include <algorithm>
#include <unordered_map>

#include "core/messages.h"

namespace loadstone::engine {

Entries replace_each(const Catalog& catalog, const Selector& which,
                     const std::function<NewTensor(const TensorInfo&, const StepPtr&)>& replace) {
  Entries entries = catalog.entries();
  std::unordered_map<const Step*, StepPtr> replacements;
  for (std::size_t i = 0; i < catalog.size(); ++i) {
    TensorInfo& info = entries.infos[i];
    if (!which(info)) continue;
    catalog.require_known(i);
    try {
      NewTensor made = replace(catalog.info(i), catalog.step(i));
      if (made.step == catalog.step(i)) continue;
      info.dtype = made.step->dtype();
      info.shape = std::move(made.shape);
      info.bytes = byte_count(info.dtype, info.shape);
      info.location.reset();
      entries.steps[i] = replacements.try_emplace(catalog.step(i).get(), made.step).first->second;
    } catch (const Error& error) {
      fail_at(catalog.describe(i), error);
    }
  }
  return entries;
}

void require_match(const Catalog& catalog, const Selector& which) {
  for (const std::string& glob : which.globs()) {
    if (catalog.find(glob) || std::ranges::any_of(catalog.entries().infos, Selector(glob)))
      continue;
    fail(ErrorCode::TensorNotFound, "{}: no tensor matches {}", catalog.place(), in_quotes(glob));
  }
}

}  // namespace loadstone::engine
