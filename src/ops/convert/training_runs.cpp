#include "ops/convert/training_runs.h"

#include "engine/catalog.h"
#include "formats/sets/side_files.h"
#include "ops/convert/names.h"
#include "remote/locate.h"

namespace loadstone::ops {

using engine::Catalog;

Checkpoint enter_root_of_run(const Checkpoint& source, ConvertOptions& options) {
  if (!options.root || !Catalog::of(source).origin().description.is_from_ranks) return source;
  Checkpoint model = tensors_under(source, *options.root);
  options.root.reset();
  return model;
}

Checkpoint with_config_for_run(const Checkpoint& source, const std::filesystem::path& folder) {
  const Catalog& catalog = Catalog::of(source);
  if (!catalog.origin().description.is_from_ranks || source.side_file(formats::kConfigFile)) {
    return source;
  }
  const io::Place lender = remote::locate(folder);
  if (!lender.is_folder() || !(lender / formats::kConfigFile).exists()) return source;
  formats::Description description = catalog.origin().description;
  description.borrowed_files.emplace(formats::kConfigFile, lender);
  return catalog.view(std::move(description), catalog.entries());
}

}  // namespace loadstone::ops
