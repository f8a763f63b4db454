// Views that change which tensors there are, and no value.

#include "core/messages.h"
#include "engine/catalog.h"

namespace loadstone {

Checkpoint Checkpoint::filter(const Selector& which) const {
  engine::Entries kept;
  for (std::size_t i = 0; i < size(); ++i) {
    if (which(catalog_->info(i))) kept.add(catalog_->info(i), catalog_->step(i));
  }
  return catalog_->view(std::move(kept));
}

Checkpoint Checkpoint::select(const std::vector<std::string>& names) const {
  engine::Entries chosen;
  for (const std::string& name : names) {
    const std::size_t index = catalog_->index_of(name);
    chosen.add(catalog_->info(index), catalog_->step(index));
  }
  return catalog_->view(std::move(chosen), [](std::size_t index) {
    return fmt::format("as number {} of the selection", index + 1);
  });
}

}  // namespace loadstone
