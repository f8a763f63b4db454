#include "loadstone/pull.h"

#include "core/messages.h"
#include "engine/catalog.h"
#include "engine/delivery/meter.h"
#include "engine/steps/steps.h"
#include "formats/sets/open_path.h"
#include "formats/sets/side_files.h"
#include "remote/locate.h"

#ifdef LOADSTONE_REMOTE
#include "remote/hub/blob_writer.h"
#include "remote/hub/hub_store.h"
#endif

namespace loadstone {

#ifdef LOADSTONE_REMOTE
namespace {

/// The bytes from `offset` on as one tensor, so that the engine fetches them in parallel.
Checkpoint as_one_tensor(const std::shared_ptr<const Source>& source, std::uint64_t offset) {
  const Shape shape{static_cast<std::int64_t>(source->size() - offset)};
  engine::Entries entries;
  entries.add({"", DType::U8, shape, source->size() - offset},
              engine::stored_step(source, offset, DType::U8, shape));
  formats::Description description;
  description.place = source->name();
  description.sources = {source};
  return engine::Catalog::checkpoint(std::make_shared<engine::Catalog>(
      std::make_shared<engine::Origin>(std::move(description)), std::move(entries)));
}

class Puller {
 public:
  Puller(const remote::HubLocation& location, const PullOptions& options)
      : hub_(std::make_shared<remote::HubStore>(location)),
        root_{hub_, location.root},
        asked_(location.file),
        options_(options) {}

  std::filesystem::path run() {
    const std::string& commit = hub_->commit().hash;
    const std::filesystem::path snapshot = hub_->cache().snapshot(commit);
    const std::set<std::string> files = options_.include.empty() ? model_files() : matching_files();
    std::vector<std::string> absent;
    std::vector<std::filesystem::path> paths;
    for (const std::string& file : files) {
      if (remote::is_cached(snapshot / file)) continue;
      absent.push_back(file);
      paths.push_back(root_.path / file);
    }
    hub_->expect(paths);
    std::uint64_t total = 0;
    for (const std::filesystem::path& path : paths) total += hub_->open(path)->size();

    engine::Meter meter(options_.progress, options_.stop, total);
    for (const std::string& file : absent) download(file, meter);
    hub_->cache().remember(commit);
    meter.advance_to(total);
    if (options_.on_warning) std::ranges::for_each(hub_->warnings(), options_.on_warning);
    return asked_.empty() ? snapshot : snapshot / asked_;
  }

 private:
  std::set<std::string> model_files() const {
    const io::Place asked = asked_.empty() ? root_ : root_ / asked_;
    const bool is_weights =
        formats::has_weights_extension(asked_) || formats::set_of_index(asked.path.filename());
    if (!asked.is_folder() && !is_weights) return {asked_};

    if (asked.is_folder() && formats::find_sets(asked.list().files).empty()) {
      fail(ErrorCode::FileNotFound,
           "{}: it has no weights of its own; pull one of its folders, or include '*' for "
           "everything",
           asked.path.native());
    }
    const OpenOptions defaults;
    const formats::Description model = formats::PathOpener(defaults).open(asked).description;
    std::set<std::string> files = hub_->files_opened();
    for (const auto& name :
         formats::find_side_files(model.model_folder, model.set_name, {}, {}).names) {
      files.insert((model.model_folder.path / name).lexically_relative(root_.path));
    }
    return files;
  }

  std::set<std::string> matching_files() const {
    const std::string prefix = asked_.empty() ? "" : (std::filesystem::path(asked_) / "").native();
    std::set<std::string> files;
    for (const std::string& glob : options_.include) {
      const Selector matches(glob);
      bool has_match = false;
      for (const std::string& file : hub_->commit().files) {
        if (!file.starts_with(prefix) || !matches({file.substr(prefix.size())})) continue;
        files.insert(file);
        has_match = true;
      }
      if (!has_match)
        fail(ErrorCode::FileNotFound, "{}: no file matches {}", root_.path.native(),
             in_quotes(prefix + glob));
    }
    return files;
  }

  void download(const std::string& file, engine::Meter& meter) {
    const std::shared_ptr<const Source> source = (root_ / file).open();
    const std::string etag = hub_->resolve(file).etag;
    if (etag.empty())
      fail(ErrorCode::Network, "{}: the Hub gives no hash to check it against", source->name());
    const std::filesystem::path blob = hub_->cache().blob(etag);
    const io::Descriptor lock = hub_->cache().lock(etag, [&] { meter.report(done_); });
    while (!remote::is_cached(blob)) {
      remote::BlobWriter writer(blob, source->size());
      const bool resumes = writer.done() != 0;
      // It reports even while nothing comes, so that the caller can stop it.
      const auto report = [&](const Progress&) { meter.report(done_ + writer.done()); };
      for (const Chunk& chunk : as_one_tensor(source, writer.done()).chunks({.progress = report})) {
        writer.append(chunk.bytes);
      }
      if (!writer.commit() && !resumes) {
        fail(ErrorCode::Malformed,
             "{}: damaged: what was downloaded does not have the checksum {}; it was not kept",
             source->name(), etag);
      }
    }
    hub_->cache().link(hub_->commit().hash, file, etag);
    done_ += source->size();
  }

  const std::shared_ptr<const remote::HubStore> hub_;
  const io::Place root_;
  const std::string asked_;
  const PullOptions& options_;
  std::uint64_t done_ = 0;
};

}  // namespace
#endif

std::filesystem::path pull(std::string_view url, [[maybe_unused]] const PullOptions& options) {
  if (io::scheme_of(url) != "hf") {
    fail(ErrorCode::InvalidArgument,
         "only hf://owner/name can be pulled; to copy anything else, convert it");
  }
#ifdef LOADSTONE_REMOTE
  const io::StopScope scope(options.stop);
  return Puller(remote::HubLocation::parse(std::string(url.substr(url.find("//") + 2))), options)
      .run();
#else
  return remote::locate(url).path;  // It throws, naming the option.
#endif
}

}  // namespace loadstone
