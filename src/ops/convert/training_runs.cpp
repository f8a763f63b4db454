#include "ops/convert/training_runs.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include "core/messages.h"
#include "engine/catalog.h"
#include "formats/sets/side_files.h"
#include "ops/convert/names.h"
#include "remote/locate.h"

namespace loadstone::ops {

using engine::Catalog;

Checkpoint enter_root_of_run(const Checkpoint& source, ConvertOptions& options) {
  if (!options.root || !Catalog::of(source).origin().description.is_from_ranks) return source;
  Checkpoint model = tensors_under(source, *options.root);
  // Without a nested state, `model` is only how most of the model's own names begin.
  static const RE2 trainer_state(
      R"((?i)^[^.]*(optim|sched|rng|random|state|step|epoch|loader|s(ca|amp)ler))");
  const std::string prefix = prefix_of_root(*options.root);
  std::vector<std::string> left_out;
  for (const TensorInfo& info : source.infos()) {
    if (!info.name.starts_with(prefix) && !RE2::PartialMatch(info.name, trainer_state))
      left_out.push_back(info.name);
  }
  if (!left_out.empty()) {
    Catalog::of(source).origin().warn(
        {WarningCode::Ignored,
         fmt::format("{}: --root {} leaves out what may belong to the model: {}", source.name(),
                     in_quotes(*options.root), listed(left_out, 5))});
  }
  options.root.reset();
  return model;
}

Checkpoint with_config_for_run(const Checkpoint& source, const Path& folder) {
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
