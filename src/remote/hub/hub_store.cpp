#include "remote/hub/hub_store.h"

#include <algorithm>

#include "core/messages.h"
#include "formats/sets/choose.h"
#include "formats/sets/names.h"
#include "io/file.h"
#include "remote/http/overlap.h"
#include "remote/hub/environment.h"
#include "remote/stores/stores.h"

namespace loadstone::remote {

HubStore::HubStore(const HubLocation& location, Purpose purpose, unsigned threads,
                   FindCopy find_copy)
    : RemoteStore(location.root, hub_settings()),
      revision_(Repository(location, shared_client()), purpose),
      threads_(threads),
      find_copy_(std::move(find_copy)) {}

bool HubStore::exists(const Path& path) const {
  const std::string file = key_of(path);
  const auto known = revision_.known();
  if (known->has_file(file)) return true;
  // A split GGUF has an index only while it is being saved, so none is worth a request.
  const std::optional<std::string> set = formats::set_of_index(path.filename());
  if (set && formats::has_no_index(*set)) return false;
  if (known->basis == PinnedRevision::Basis::CacheUnasked &&
      revision_.cache().knows_absent(known->hash, file)) {
    return false;
  }
  return is_folder(path) || revision_.listed()->has_file(file);
}

bool HubStore::is_folder(const Path& path) const {
  const std::string prefix = prefix_of(path);
  const auto known = revision_.known();
  if (prefix.empty() || known->has_folder(prefix)) return true;
  return !known->has_file(key_of(path)) && revision_.listed()->has_folder(prefix);
}

io::FolderListing HubStore::list(const Path& folder) const {
  return listing_under(prefix_of(folder), revision_.listed()->files);
}

io::FolderListing HubStore::list_with_set(const Path& folder, const std::string& set) const {
  const auto known = revision_.known();
  if (known->basis != PinnedRevision::Basis::CacheUnasked) return list(folder);
  io::FolderListing cached = listing_under(prefix_of(folder), known->files);
  std::set<std::string> whole_sets;
  for (const formats::WeightSet& each : formats::find_sets(cached.files)) {
    if (!each.missing.empty()) return list(folder);
    whole_sets.insert(each.name);
  }
  if (!set.empty()) return whole_sets.contains(set) ? cached : list(folder);
  // The cache may hold only an adapter, say, of a repository that has a model too.
  const auto is_absent = [&](const std::string& file) {
    return revision_.cache().knows_absent(known->hash, prefix_of(folder) + file);
  };
  for (const std::string_view choice : formats::standard_set_names()) {
    if (whole_sets.contains(std::string(choice))) return cached;
    if (!is_absent(std::string(choice)) || !is_absent(formats::index_name(choice))) break;
  }
  return list(folder);
}

Route HubStore::route_to(const Path& path) const {
  return revision_.repository().route_through(revision_.link_to(key_of(path)));
}

void HubStore::require_file(const Path& path) const {
  const std::string file = key_of(path);
  if (revision_.known()->has_file(file)) return;
  const auto all = revision_.listed_by_the_hub();
  if (all->has_file(file)) return;
  const std::vector<std::string_view> names(all->files.begin(), all->files.end());
  fail(ErrorCode::FileNotFound, "{}: {}{}", path.text(),
       all->basis == PinnedRevision::Basis::CacheAlone ? "offline, and the cache has no such file"
                                                       : "the repository has no such file",
       did_you_mean(file, names));
}

std::shared_ptr<Source> HubStore::open(const Path& path) const {
  require_file(path);
  const std::string file = key_of(path);
  {
    const std::lock_guard lock(opened_mutex_);
    opened_.insert(file);
  }
  const HubCache& cache = revision_.cache();
  if (const Path cached = cache.snapshot(revision_.known()->hash) / file; is_cached(cached)) {
    return std::make_shared<io::File>(cached);
  }
  if (const std::string hash = revision_.link_to(file)->get().etag; !hash.empty()) {
    // A blob may be there from another commit.
    if (is_cached(cache.blob(hash)))
      return std::make_shared<io::File>(cache.blob(hash), path.text());
    if (const Path copy = find_copy_ ? find_copy_(file, hash) : Path(); !copy.empty()) {
      return std::make_shared<io::File>(copy, path.text());
    }
  }
  return open_on_server(file);
}

std::shared_ptr<Source> HubStore::open_on_server(const std::string& file) const {
  std::shared_ptr<Source> source = RemoteStore::open(root() + '/' + file);
  const std::uint64_t size = revision_.link_to(file)->get().size.value_or(source->size());
  if (size != source->size()) {
    fail(ErrorCode::Network, "{}: the Hub says that it has {} bytes, and serves {}", source->name(),
         grouped(size), grouped(source->size()));
  }
  return source;
}

// The content's hash is the same in the cache as on the server, and in every commit that has it.
std::string HubStore::version(const Path& path, const Source& opened) const {
  const auto* cached = dynamic_cast<const io::File*>(&opened);
  if (cached == nullptr) {
    const std::string hash = revision_.link_to(key_of(path))->get().etag;
    return hash.empty() ? revision_.known()->hash : hash;
  }
  const std::optional<Path> target = io::system::read_link(cached->path());
  const bool is_blob = cached->path().parent_path().filename() == "blobs";
  if (is_blob) return cached->path().filename();
  return target ? target->filename() : revision_.known()->hash;
}

void HubStore::expect(std::span<const Path> paths) const {
  overlap(paths.size(), [&](std::size_t i) { open(paths[i]); }, threads_);
}

std::vector<Warning> HubStore::warnings() const {
  std::vector<Warning> all = RemoteStore::warnings();
  if (const std::optional<Warning> warning = revision_.fallback_warning()) all.push_back(*warning);
  return all;
}

std::set<std::string> HubStore::files_opened() const {
  const std::lock_guard lock(opened_mutex_);
  return opened_;
}

std::optional<HubLocation> hub_location(const std::string& url) {
  const std::string scheme = Path(url).scheme();
  if (scheme == "hf") return HubLocation::parse(url.substr(scheme.size() + 3));
  if (scheme != "http" && scheme != "https") return std::nullopt;
  return HubLocation::of_address(Url::parse(url, "the URL"), hub_endpoint());
}

io::Place hub_place(const HubLocation& location, Repositories* known) {
  std::shared_ptr<const io::Store> store =
      location.is_bucket() ? hub_bucket_store(location) : std::make_shared<HubStore>(location);
  if (known != nullptr) store = known->try_emplace(location.root, store).first->second;
  return {store, location.file.empty() ? location.root : location.root + '/' + location.file};
}

}  // namespace loadstone::remote
