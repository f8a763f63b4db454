#include "loadstone/pull.h"

#include "commands/commands.h"
#include "loadstone/utf8.h"
#include "terminal/console.h"
#include "terminal/interrupt.h"
#include "terminal/progress_bar.h"

namespace loadstone::cli {

int run(const Pull& command) {
  std::filesystem::path path;
  {
    SignalWatch watch;
    watch.defer_signals();
    path = pull(command.source, {.include = command.include,
                                 .progress = progress_bar("pulling"),
                                 .on_warning = show_warning,
                                 .threads = command.threads,
                                 .directory = detail::path_from_utf8(command.directory)});
  }
  write_line("{}", detail::to_utf8(path));
  return kSuccess;
}

}  // namespace loadstone::cli
