#include "commands/convert_names.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "fail.h"
#include "terminal/console.h"
#include "terminal/text.h"

namespace loadstone::cli {
namespace {

/// The first parts of the names, as a hint for `--root`.
std::string top_keys(const Checkpoint& checkpoint) {
  std::set<std::string> keys;
  for (const TensorInfo& info : checkpoint.infos()) {
    keys.insert(info.name.substr(0, info.name.find('.')));
  }
  return shortened(fmt::to_string(fmt::join(keys, ", ")));
}

Checkpoint subtree(const Checkpoint& checkpoint, const std::string& root) {
  const std::string prefix = root.ends_with('.') ? root : root + '.';
  Checkpoint inside = checkpoint.rename([prefix](const std::string& name) {
    return name.starts_with(prefix) ? std::optional(name.substr(prefix.size())) : std::nullopt;
  });
  if (inside.size() == 0) {
    fail(ErrorCode::TensorNotFound, "--root \"{}\" holds no tensor; the top-level keys are: {}",
         root, top_keys(checkpoint));
  }
  return inside;
}

}  // namespace

Selector selector(std::string_view flag, const std::vector<std::string>& globs,
                  const Checkpoint& checkpoint) {
  for (const std::string& glob : globs) {
    if (std::ranges::none_of(checkpoint.infos(), Selector(glob))) {
      report_warning(fmt::format("{} \"{}\" matches no tensor", flag, glob));
    }
  }
  return globs;
}

Checkpoint picked(const Checkpoint& source, const Convert& command) {
  const Checkpoint all = command.root ? subtree(source, *command.root) : source;
  Checkpoint view = all;
  if (!command.include.empty()) view = view.filter(selector("--include", command.include, all));
  if (!command.exclude.empty()) view = view.filter(!selector("--exclude", command.exclude, all));
  if (view.size() == 0 && (all.size() > 0 || !command.include.empty())) {
    fail(ErrorCode::TensorNotFound, "--include and --exclude leave none of the {}",
         counted(all.size(), "tensor"));
  }
  return view;
}

Checkpoint renamed(const Checkpoint& checkpoint, const RenameRule& rule) {
  Checkpoint view = checkpoint.rename(std::vector{rule});
  if (std::ranges::equal(view.infos(), checkpoint.infos(), {}, &TensorInfo::name,
                         &TensorInfo::name)) {
    report_warning(
        fmt::format("--rename \"{}={}\" changes no name", rule.pattern, rule.replacement));
  }
  return view;
}

}  // namespace loadstone::cli
