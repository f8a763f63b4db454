#include "ops/convert/names.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "core/messages.h"
#include "loadstone/display.h"

namespace loadstone::ops {
namespace {

/// Lists the first parts of the names, as a hint for `root`. A long list is cut to fit a line.
std::string top_level_keys(const Checkpoint& checkpoint) {
  std::set<std::string> keys;
  for (const TensorInfo& info : checkpoint.infos()) {
    keys.insert(info.name.substr(0, info.name.find('.')));
  }
  const std::string all = fmt::to_string(fmt::join(keys, ", "));
  const std::string start = fmt::format("{:.80}", all);
  return start == all ? all : fmt::format("{}... ({} in all)", start, grouped(keys.size()));
}

}  // namespace

std::string prefix_of_root(const std::string& root) {
  return root.ends_with('.') ? root : root + '.';
}

bool has_tensors_under(const Checkpoint& checkpoint, const std::string& root) {
  return std::ranges::any_of(checkpoint.infos(),
                             [prefix = prefix_of_root(root)](const TensorInfo& info) {
                               return info.name.starts_with(prefix);
                             });
}

Checkpoint tensors_under(const Checkpoint& checkpoint, const std::string& root) {
  const std::string prefix = prefix_of_root(root);
  Checkpoint inside = checkpoint.rename([prefix](const std::string& name) {
    return name.starts_with(prefix) ? std::optional(name.substr(prefix.size())) : std::nullopt;
  });
  if (inside.size() == 0) {
    fail(ErrorCode::TensorNotFound, "{}: --root \"{}\" holds no tensor; the top-level keys are: {}",
         checkpoint.name(), root, top_level_keys(checkpoint));
  }
  return inside;
}

Selector checked_globs(std::string_view flag, const std::vector<std::string>& globs,
                       const Checkpoint& checkpoint, JobWarnings& warnings) {
  for (const std::string& glob : globs) {
    if (std::ranges::none_of(checkpoint.infos(), Selector(glob))) {
      warnings.warn("{} \"{}\" matches no tensor", flag, glob);
    }
  }
  return globs;
}

Checkpoint pick_tensors(const Checkpoint& source, const ConvertOptions& options,
                        JobWarnings& warnings) {
  const Checkpoint all = options.root ? tensors_under(source, *options.root) : source;
  Checkpoint view = all;
  if (!options.include.empty()) {
    view = view.filter(checked_globs("--include", options.include, all, warnings));
  }
  if (!options.exclude.empty()) {
    view = view.filter(!checked_globs("--exclude", options.exclude, all, warnings));
  }
  if (view.size() == 0 && (all.size() > 0 || !options.include.empty())) {
    fail(ErrorCode::TensorNotFound, "{}: --include and --exclude leave none of the {} {}",
         source.name(), grouped(all.size()), all.size() == 1 ? "tensor" : "tensors");
  }
  return view;
}

Checkpoint rename_tensors(const Checkpoint& checkpoint, const RenameRule& rule,
                          JobWarnings& warnings) {
  Checkpoint view = checkpoint.rename(std::vector{rule});
  if (std::ranges::equal(view.infos(), checkpoint.infos(), {}, &TensorInfo::name,
                         &TensorInfo::name)) {
    warnings.warn("--rename \"{}={}\" changes no name", rule.pattern, rule.replacement);
  }
  return view;
}

}  // namespace loadstone::ops

loadstone::Checkpoint loadstone::detail::included_tensors(const Checkpoint& checkpoint,
                                                          const std::vector<std::string>& globs,
                                                          const WarningCallback& on_warning) {
  if (globs.empty()) return checkpoint;
  if (std::ranges::none_of(checkpoint.infos(), Selector(globs))) {
    fail(ErrorCode::TensorNotFound, "{}: --include {} matches no tensor", checkpoint.name(),
         listed(globs, kMostNamed));
  }
  ops::JobWarnings warnings(on_warning);
  return checkpoint.filter(ops::checked_globs("--include", globs, checkpoint, warnings));
}
