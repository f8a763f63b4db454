#include "loadstone/pull.h"

#include "commands/commands.h"
#include "terminal/console.h"
#include "terminal/interrupt.h"
#include "terminal/progress_bar.h"

namespace loadstone::cli {

int run(const Pull& command) {
  PullOptions options{command.include, progress_bar("pulling")};
  options.on_warning = show_warning;
  std::filesystem::path path;
  run_interruptibly([&](std::stop_token stop) {
    options.stop = std::move(stop);
    path = pull(command.source, options);
  });
  write_line("{}", path.native());
  return kSuccess;
}

}  // namespace loadstone::cli
