#include "loadstone/pull.h"

#include <algorithm>
#include <functional>

#include "core/messages.h"
#include "core/stop.h"
#include "engine/catalog.h"
#include "engine/delivery/meter.h"
#include "engine/steps/steps.h"
#include "io/wait_notices.h"
#include "remote/hub/download.h"
#include "remote/locate.h"
#include "remote/stores/stores.h"

namespace loadstone {
namespace {

/// Streams the bytes as one tensor, so that the engine fetches them in parallel.
[[maybe_unused]] void fetch_as_one_tensor(unsigned threads,
                                          const std::shared_ptr<const Source>& source,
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
  const LoadOptions options{.threads = threads, .progress = [&](const Progress&) { meanwhile(); }};
  for (const Chunk& chunk : rest.chunks(options)) {
    take(chunk.bytes);
  }
}

[[noreturn]] void fail_not_a_repository(std::string_view url) {
  if (const std::string suggestion = remote::hub_suggestion(url); !suggestion.empty())
    fail(ErrorCode::InvalidArgument, "{} is no URL{}", url, suggestion);
  fail(ErrorCode::InvalidArgument,
       "only a repository on the Hub can be pulled, as hf://owner/name or by the address of its "
       "page; to copy anything else, convert it");
}

}  // namespace

std::filesystem::path pull(std::string_view url, const PullOptions& options) {
  if (!Path(options.directory).scheme().empty()) {
    fail(ErrorCode::InvalidArgument, "nothing can be saved to a URL; pull into a folder");
  }
#ifdef LOADSTONE_REMOTE
  const std::optional<remote::HubLocation> location = remote::hub_location(std::string(url));
  if (!location || location->is_bucket()) fail_not_a_repository(url);
  const StopScope scope(options.stop);
  const io::WaitScope waits(options.on_warning);
  remote::HubDownload download(*location, options);
  engine::Meter meter(options.progress, options.stop, download.bytes());
  const Path pulled = download.run(std::bind_front(fetch_as_one_tensor, options.threads),
                                   [&](std::uint64_t done) { meter.report(done); });
  meter.advance_to(download.bytes());
  if (options.on_warning) std::ranges::for_each(download.warnings(), options.on_warning);
  return pulled.to_standard();
#else
  remote::locate(url);  // For a URL it throws, naming the option.
  fail_not_a_repository(url);
#endif
}

}  // namespace loadstone
