#include "loadstone/pull.h"

#include "commands/commands.h"
#include "terminal/console.h"
#include "terminal/interrupt.h"
#include "terminal/progress_bar.h"

namespace loadstone::cli {

int run(const Pull& command) {
  std::filesystem::path path;
  {
    const std::stop_source stop;
    const SignalWatch watch(stop);
    path = pull(command.source, {.include = command.include,
                                 .progress = progress_bar("pulling"),
                                 .stop = stop.get_token(),
                                 .on_warning = show_warning,
                                 .threads = command.threads,
                                 .directory = command.directory});
  }
  write_line("{}", path.native());
  return kSuccess;
}

}  // namespace loadstone::cli
