#include <chrono>
#include <map>

#include "binding.h"

namespace loadstone::python {
namespace {

using Clock = std::chrono::steady_clock;

/// Lets Python handle signals, and then calls `callback` unless it is None. Taking the GIL can mean
/// waiting for another thread, so it is done only now and then, and at the end.
ProgressCallback watch(nb::object callback, bool always_at_end) {
  static constexpr auto kInterval = std::chrono::milliseconds(25);
  const Shared report = callback.is_none() ? nullptr : share(std::move(callback));
  return [report, at_end = always_at_end || report,
          due = report ? Clock::time_point()
                       : Clock::now() + kInterval](const Progress& progress) mutable {
    if (Clock::now() < due && !(at_end && progress.done == progress.total)) return;
    const Gil gil;
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    if (report) call(report.get(), progress.done, progress.total);
    due = Clock::now() + kInterval;
  };
}

}  // namespace

void issue_warning(const Warning& warning) {
  const Gil gil;
  call(import_module("loadstone._errors").attr("warn_from_native"), static_cast<int>(warning.code),
       to_text(warning.message));
}

LoadOptions load_options(nb::handle options) {
  const auto [dtype, device, io, threads, progress, memory_limit, allocate, stream, check_stop] =
      nb::cast<
          std::tuple<std::optional<std::string_view>, std::string_view, std::string_view, unsigned,
                     nb::object, std::uint64_t, nb::object, std::uintptr_t, nb::object>>(options);
  return {.dtype = dtype ? std::optional(parse_dtype(*dtype)) : std::nullopt,
          .device = parse_device(device),
          .io = parse_io_mode(io),
          .threads = threads,
          .progress = watch(progress, false),
          .on_warning = issue_warning,
          .memory_limit = memory_limit,
          .allocator = to_allocator(allocate),
          .device_stream = reinterpret_cast<void*>(stream)};  // NOLINT(performance-no-int-to-ptr)
}

Limits to_limits(const nb::dict& given) {
  const std::map<std::string_view, std::uint64_t Limits::*> fields{
      {"header_bytes", &Limits::header_bytes},
      {"metadata_bytes", &Limits::metadata_bytes},
      {"tensors", &Limits::tensors},
      {"files", &Limits::files},
      {"rank", &Limits::rank},
      {"nesting", &Limits::nesting}};
  Limits limits;
  for (const auto [key, value] : given) {
    const auto name = nb::cast<std::string>(key);
    if (!fields.contains(name)) {
      std::string message = "unknown limit \"" + name + "\"; the limits are:";
      for (const auto& field : fields) message.append(" ").append(field.first);
      throw Error(ErrorCode::InvalidArgument, message);
    }
    limits.*fields.at(name) = nb::cast<std::uint64_t>(value);
  }
  return limits;
}

SaveOptions save_options(nb::handle options) {
  SaveOptions result{.format = nb::cast<std::string>(options.attr("format")),
                     .max_shard_size = nb::cast<std::uint64_t>(options.attr("max_shard_size")),
                     .sync = nb::cast<bool>(options.attr("sync")),
                     .overwrite = nb::cast<bool>(options.attr("overwrite")),
                     .write_tied_once = nb::cast<bool>(options.attr("write_tied_once")),
                     .io = parse_io_mode(nb::cast<std::string>(options.attr("io"))),
                     .threads = nb::cast<unsigned>(options.attr("threads")),
                     // The last report comes before the commit, which a late Ctrl-C should stop.
                     .progress = watch(options.attr("progress"), true),
                     .on_warning = issue_warning,
                     .compress = nb::cast<bool>(options.attr("compress"))};
  if (const nb::object metadata = options.attr("metadata"); !metadata.is_none()) {
    result.metadata = to_metadata(nb::cast<nb::dict>(metadata));
  }
  return result;
}

}  // namespace loadstone::python
