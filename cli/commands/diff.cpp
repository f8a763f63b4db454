#include "commands/diff.h"

#include <fmt/format.h>

#include "terminal/console.h"
#include "terminal/progress_bar.h"

namespace loadstone::cli {

int run(const Diff& command) {
  DiffOptions options = command.options;
  options.progress = progress_bar("comparing");
  options.on_warning = show_warning;
  const DiffResult result = diff(command.a, command.b, options);

  int status = result.equal ? kSuccess : kDifferent;
  for (const TensorDiff& row : result.tensors) {
    if (row.outcome != DiffOutcome::NotCompared) continue;
    report_error(fmt::format("cannot compare tensor \"{}\": {}", row.name, row.reason));
    status = kTrouble;
  }
  if (command.json) {
    write_diff_json(result);
  } else if (is_terminal() || options.as_model || !options.sort.empty()) {
    write_diff_report(result, !options.sort.empty());
  } else {
    write_diff_list(result);
  }
  if (options.html) report_page(*options.html);
  if (!result.note.empty()) report_hint(result.note);
  return status;
}

}  // namespace loadstone::cli
