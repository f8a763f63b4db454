#include "loadstone/verify.h"

#include "commands/commands.h"
#include "terminal/console.h"
#include "terminal/progress_bar.h"
#include "terminal/style.h"
#include "terminal/table.h"
#include "terminal/text.h"

namespace loadstone::cli {

int run(const Verify& command) {
  VerifyOptions options = command.options;
  options.progress = progress_bar("verifying");
  options.on_warning = show_warning;
  const VerifyResult result = verify(command.source, options);

  for (const std::string& problem : result.problems) report_error(problem);
  Table table({{"name"}, {"NaN", true}, {"Inf", true}});
  for (const NonFinite& tensor : result.non_finite) {
    table.add({tensor.name, grouped(tensor.nan), grouped(tensor.inf)});
  }
  table.sort();
  table.write_section();
  write_line("{}: {}, {}, {} NaN, {} Inf",
             result.ok ? styled("OK", Style::Good)
                       : styled("FAILED", Style::Bad) + " with " +
                             counted(result.problems.size(), "problem"),
             counted(result.tensor_count, "tensor"), size_text(result.bytes), grouped(result.nan),
             grouped(result.inf));
  return result.ok ? kSuccess : kFailure;
}

}  // namespace loadstone::cli
