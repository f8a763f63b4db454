#include "engine/remake.h"

#include <algorithm>
#include <unordered_map>

#include "core/messages.h"

namespace loadstone::engine {

TensorInfo info_of(std::string name, const Step& step, std::string_view scheme) {
  const std::uint64_t bytes = byte_count(step.dtype(), step.shape());
  return {std::move(name), step.dtype(), step.shape(), bytes, {}, scheme};
}

void add_made(Entries& entries, std::string name, const StepPtr& step, std::string_view scheme) {
  entries.add(info_of(std::move(name), *step, scheme), step);
}

Entries remake_each(const Catalog& catalog, const Selector& which,
                    const std::function<Remade(const TensorInfo&, const StepPtr&)>& remake) {
  Entries entries = catalog.entries();
  std::unordered_map<const Step*, StepPtr> replacements;
  for (std::size_t i = 0; i < catalog.size(); ++i) {
    TensorInfo& info = entries.infos[i];
    if (!which(info)) continue;
    catalog.require_known(i);
    try {
      Remade remade = remake(catalog.info(i), catalog.step(i));
      if (remade.step == catalog.step(i)) continue;
      info.dtype = remade.step->dtype();
      info.shape = std::move(remade.shape);
      info.bytes = byte_count(info.dtype, info.shape);
      info.location.reset();
      entries.steps[i] = replacements.try_emplace(catalog.step(i).get(), remade.step).first->second;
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
