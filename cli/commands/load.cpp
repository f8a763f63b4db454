#include <fmt/format.h>

#include <chrono>

#include "commands/commands.h"
#include "commands/open_source.h"
#include "io/system/console.h"
#include "loadstone/memory.h"
#include "terminal/console.h"
#include "terminal/listing.h"
#include "terminal/progress_bar.h"
#include "terminal/table.h"
#include "terminal/text.h"

namespace loadstone::cli {
namespace {

/// A mapping has read nothing until it is touched, so its time would say nothing.
void touch_every_page(const Tensor& tensor) {
  constexpr std::uint64_t kSmallestPage = 4096;
  const volatile std::byte* bytes = tensor.data();
  const std::uint64_t size = tensor.bytes();
  [[maybe_unused]] std::byte seen{};
  for (std::uint64_t at = 0; at < size; at += kSmallestPage) seen |= bytes[at];
  if (size > 0) seen |= bytes[size - 1];
}

}  // namespace

int run(const Load& command) {
  LoadOptions options = command.load;
  options.progress = progress_bar("loading");
  options.on_warning = show_warning;

  const auto start = std::chrono::steady_clock::now();
  const Checkpoint checkpoint = open_source(command.source, command.open);
  const TensorMap tensors = checkpoint.load(options);
  const bool mapped = options.io == IoMode::Map && options.device.kind == DeviceKind::Cpu;
  // Past this, touching pages would only push out the first ones, and all else that is cached.
  const bool fits = memory().mapped <= io::system::physical_memory();
  std::uint64_t delivered = 0;
  for (const auto& [name, tensor] : tensors) {
    if (mapped && fits) touch_every_page(tensor);
    delivered += tensor.bytes();
  }
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;

  const std::uint64_t stored = total_bytes(checkpoint.infos());
  const auto rate = static_cast<std::uint64_t>(static_cast<double>(stored) / time.count());
  const MemoryStats held = memory();
  Table report({{}, {}});
  report.add(
      {"read", fmt::format("{}, io {}", totals_text(checkpoint.infos()), to_string(options.io))});
  report.add({"loaded", fmt::format("{} on {}", size_text(delivered), to_string(options.device))});
  if (options.io == IoMode::Map && held.mapped < delivered) {
    report.add(
        {"copied", fmt::format("{} was read and not mapped", size_text(delivered - held.mapped))});
  }
  report.add({"time", fmt::format("{:.3f} s", time.count())});
  report.add({"rate", fits ? fmt::format("{}/s read", size_text(rate))
                           : "none: the mapping is larger than the memory, and was not touched"});
  report.add({"memory", fmt::format("{} active, {} mapped, {} peak", size_text(held.active),
                                    size_text(held.mapped), size_text(held.peak))});
  report.write(Table::Overflow::Wrap);
  return kSuccess;
}

}  // namespace loadstone::cli
