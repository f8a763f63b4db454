#include "remote/hub/download.h"

#include <algorithm>
#include <iterator>
#include <map>

#include "core/messages.h"
#include "formats/sets/choose.h"
#include "formats/sets/leftovers.h"
#include "remote/hub/environment.h"
#include "remote/hub/hub_store.h"
#include "remote/hub/partial_files.h"
#include "remote/hub/plain_folder.h"
#include "remote/hub/pulled_files.h"

namespace loadstone::remote {
namespace {

HubStore::FindCopy copies_in(const std::shared_ptr<const PlainFolder>& folder) {
  if (!folder) return {};
  return [folder](const std::string& file, const std::string& hash) {
    return folder->has_content(file, hash) ? folder->path() / file : Path();
  };
}

/// False if the source's content has another hash. `is_in_place` tells whether another pull has
/// written the target meanwhile, which can have cost this one its partial file.
bool write_blob(const std::shared_ptr<const Source>& source, const BlobTarget& target,
                const HubDownload::Fetch& fetch, const HubDownload::Report& report,
                const std::function<bool()>& is_in_place) {
  for (bool resumes = true; !is_in_place(); resumes = false) {
    BlobWriter writer(target, source->size());
    if (resumes) writer.resume();
    const bool is_all_fetched = writer.done() == 0;
    try {
      fetch(
          source, writer.done(), [&](std::span<const std::byte> piece) { writer.append(piece); },
          [&] { report(writer.done()); });
      if (writer.commit()) break;
      if (is_all_fetched) return false;
    } catch (const Error& error) {
      if (error.system_code() == 0 || !is_in_place()) throw;
    }
  }
  discard_partial_files(target.partial_stem);
  return true;
}

[[noreturn]] void fail_damaged(const Source& source, const std::string& hash) {
  fail(ErrorCode::Malformed,
       "{}: damaged: what was downloaded does not have the checksum {}; it was not kept",
       source.name(), hash);
}

}  // namespace

HubDownload::HubDownload(const HubLocation& location, const PullOptions& options)
    : folder_(options.directory.empty() ? nullptr
                                        : std::make_shared<PlainFolder>(options.directory)),
      hub_(std::make_shared<HubStore>(location, Purpose::Update,
                                      options.threads != 0 ? options.threads : io::kConnections,
                                      copies_in(folder_))),
      root_{hub_, location.root},
      asked_(location.file),
      files_(files_to_pull(*hub_, root_, asked_, options.include)) {
  std::vector<Path> uncached;
  for (const std::string& file : files_) {
    if (!is_cached(snapshot() / file)) uncached.push_back(root_.path / file);
  }
  hub_->expect(uncached);
  for (const std::string& file : files_) {
    const std::uint64_t size = (root_ / file).open()->size();
    if (folder_ ? folder_->lacks(file, hash_of(file)) : !is_cached(snapshot() / file)) {
      absent_.emplace_back(file, size);
      bytes_ += size;
    } else if (folder_) {
      discard_partial_files(folder_->target_for(file, hash_of(file)).partial_stem);
    }
  }
}

Path HubDownload::run(const Fetch& fetch, const Report& report) {
  std::uint64_t done = 0;
  const Report report_of_file = [&](std::uint64_t of_file) { report(done + of_file); };
  for (const auto& [file, size] : absent_) {
    if (folder_) {
      add_to_folder(file, fetch, report_of_file);
    } else {
      add_to_cache(file, fetch, report_of_file);
    }
    done += size;
  }
  const auto listing = hub_->revision().known();
  if (folder_) {
    folder_->discard_abandoned_beside(files_);
  } else {
    const HubCache& cache = hub_->revision().cache();
    if (listing->basis == PinnedRevision::Basis::WholeListing) cache.remember_listing(*listing);
    cache.remember(listing->hash);
  }
  const Path top = folder_ ? folder_->path() : snapshot();
  return asked_.empty() ? top : top / asked_;
}

std::vector<Warning> HubDownload::warnings() const {
  std::vector<Warning> all = hub_->warnings();
  if (!folder_) return all;
  // What the repository has too may be left from an earlier pull of other files.
  std::vector<Path> own;
  for (const std::string& file : hub_->revision().known()->files)
    own.push_back(folder_->path() / file);
  std::map<Path, std::vector<std::string>> pulled;
  for (const Path file : files_)
    pulled[(folder_->path() / file).parent_path()].push_back(file.filename());
  for (const auto& [folder, names] : pulled) {
    const std::vector<formats::WeightSet> sets = formats::find_sets(names);
    if (sets.empty()) continue;
    std::ranges::move(formats::leftover_weights(folder, sets.front().name, own),
                      std::back_inserter(all));
    std::ranges::move(formats::leftover_side_files(folder, own), std::back_inserter(all));
  }
  return all;
}

Path HubDownload::snapshot() const {
  return hub_->revision().cache().snapshot(hub_->revision().known()->hash);
}

std::string HubDownload::hash_of(const std::string& file) const {
  if (const Path cached = snapshot() / file; is_cached(cached)) return hash_in_cache(cached);
  std::string hash = hub_->revision().link_to(file)->get().etag;
  if (!hash.empty()) return hash;
  fail(ErrorCode::Network, "{}: the Hub gives no hash to check it against",
       (root_.path / file).text());
}

void HubDownload::add_to_cache(const std::string& file, const Fetch& fetch,
                               const Report& report) const {
  const HubCache& cache = hub_->revision().cache();
  const std::shared_ptr<const Source> source = (root_ / file).open();
  const std::string hash = hash_of(file);
  const Path blob = cache.blob(hash);
  const io::Descriptor lock = cache.lock(hash, [&] { report(0); });
  const auto is_in_place = [&] { return is_cached(blob) || is_cached(snapshot() / file); };
  if (is_cached(snapshot() / file)) return;
  if (!write_blob(source, {blob, blob, hash}, fetch, report, is_in_place))
    fail_damaged(*source, hash);
  if (!is_cached(snapshot() / file)) cache.link(hub_->revision().known()->hash, file, hash);
}

void HubDownload::add_to_folder(const std::string& file, const Fetch& fetch,
                                const Report& report) const {
  const std::string hash = hash_of(file);
  const auto write_from = [&](const std::shared_ptr<const Source>& source) {
    return write_blob(source, folder_->target_for(file, hash), fetch, report,
                      [&] { return !folder_->lacks(file, hash); });
  };
  std::shared_ptr<const Source> source = (root_ / file).open();
  if (write_from(source)) return;
  // The damage may be in the cache.
  if (io::RemoteSource::of(*source) == nullptr && !is_hub_offline()) {
    source = hub_->open_on_server(file);
    if (write_from(source)) return;
  }
  fail_damaged(*source, hash);
}

}  // namespace loadstone::remote
