#include <fmt/format.h>

#include <algorithm>

#include "commands/commands.h"
#include "commands/inspect.h"
#include "loadstone/open.h"
#include "terminal/console.h"
#include "terminal/listing.h"
#include "terminal/progress_bar.h"
#include "terminal/table.h"
#include "terminal/text.h"
#include "values/decoding.h"
#include "values/piece_reader.h"
#include "values/statistics.h"

namespace loadstone::cli {
namespace {

struct Audit {
  std::uint64_t problems = 0;
  NonFinite total;
  Table non_finite{{{"name"}, {"NaN", true}, {"Inf", true}}};

  void add_problem(std::string_view message) {
    ++problems;
    report_error(message);
  }
};

std::uint64_t count_bad_booleans(const Tensor& piece) {
  if (piece.dtype() != DType::Bool) return 0;
  return std::ranges::count_if(bytes_of(piece), [](std::byte b) { return b > std::byte{1}; });
}

void check_tensor(const TensorInfo& info, PieceReader& reader, Audit& report) {
  if (info.dtype == DType::Unknown) {
    return report.add_problem(
        fmt::format("tensor \"{}\" has the unknown dtype {}", info.name, info.dtype_name()));
  }
  const bool decoded = is_decoded(info.dtype);
  if (!decoded)
    report_warning(not_decoded_text(info.dtype) + ", so NaN and Inf are not counted in it");
  NonFinite found;
  std::uint64_t bad_booleans = 0;
  while (const std::optional<Tensor> piece = reader.next(info)) {
    if (decoded) found.add(*piece);
    bad_booleans += count_bad_booleans(*piece);
  }
  if (bad_booleans > 0) {
    report.add_problem(fmt::format("tensor \"{}\" is BOOL, but has {} other than 0 and 1",
                                   info.name, counted(bad_booleans, "byte")));
  }
  if (found.nan + found.inf == 0) return;
  report.non_finite.add({info.name, grouped(found.nan), grouped(found.inf)});
  report.total.nan += found.nan;
  report.total.inf += found.inf;
}

}  // namespace

int run(const Verify& command) {
  OpenOptions options = command.open;
  options.verify_checksums = true;
  const Checkpoint checkpoint = open(command.source, options);
  Audit report;
  for (const Warning& warning : checkpoint.warnings()) {
    if (warning.code == WarningCode::Nonstandard) {
      report.add_problem(warning.message);
    } else {
      report_warning(warning.message);
    }
  }
  architecture_of(checkpoint);  // For its warning of a broken config.

  PieceReader reader(checkpoint, names_with_known_dtypes(checkpoint), progress_bar("verifying"));
  for (const TensorInfo& info : checkpoint.infos()) check_tensor(info, reader, report);
  reader.finish();

  report.non_finite.sort();
  report.non_finite.write();
  if (!report.non_finite.empty()) write("\n");
  write_line("{}: {}, {} NaN, {} Inf",
             report.problems == 0 ? "OK" : "FAILED with " + counted(report.problems, "problem"),
             totals_text(checkpoint.infos()), grouped(report.total.nan), grouped(report.total.inf));
  return report.problems == 0 ? kSuccess : kFailure;
}

}  // namespace loadstone::cli
