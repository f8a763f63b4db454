#include "loadstone/pull.h"

#include <algorithm>

#include "core/messages.h"
#include "engine/delivery/meter.h"
#include "engine/steps/steps.h"
#include "io/remote_source.h"
#include "remote/hub/download.h"
#include "remote/locate.h"

namespace loadstone {
namespace {

/// Streams the bytes as one tensor, so that the engine fetches them in parallel.
[[maybe_unused]] void fetch_as_one_tensor(const std::shared_ptr<const Source>& source,
                                          std::uint64_t offset,
                                          const remote::HubDownload::Take& take,
                                          const std::function<void()>& meanwhile) {
  const Shape shape{static_cast<std::int64_t>(source->size() - offset)};
  engine::Entries entries;
  entries.add("", engine::stored_step(source, offset, DType::U8, shape));
  formats::Description description;
  description.place = source->name();
  description.sources = {source};
  const Checkpoint rest = engine::Catalog::make(std::move(description), std::move(entries));
  for (const Chunk& chunk : rest.chunks({.progress = [&](const Progress&) { meanwhile(); }})) {
    take(chunk.bytes);
  }
}

}  // namespace

std::filesystem::path pull(std::string_view url, [[maybe_unused]] const PullOptions& options) {
  if (io::scheme_of(url) != "hf") {
    fail(ErrorCode::InvalidArgument,
         "only hf://owner/name can be pulled; to copy anything else, convert it");
  }
#ifdef LOADSTONE_REMOTE
  const io::StopScope scope(options.stop);
  remote::HubDownload download(std::string(url.substr(url.find("//") + 2)), options.include);
  engine::Meter meter(options.progress, options.stop, download.bytes());
  std::filesystem::path cached =
      download.run(fetch_as_one_tensor, [&](std::uint64_t done) { meter.report(done); });
  meter.advance_to(download.bytes());
  if (options.on_warning) std::ranges::for_each(download.warnings(), options.on_warning);
  return cached;
#else
  return remote::locate(url).path;  // It throws, naming the option.
#endif
}

}  // namespace loadstone
