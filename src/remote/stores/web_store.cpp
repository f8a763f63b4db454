// Plain web servers, which cannot list a folder.

#include <algorithm>
#include <array>
#include <set>

#include "core/messages.h"
#include "formats/sets/choose.h"
#include "formats/sets/names.h"
#include "formats/training/training.h"
#include "loadstone/options.h"
#include "remote/http/signed_link.h"
#include "remote/http/url.h"
#include "remote/stores/remote_store.h"
#include "remote/stores/stores.h"

namespace loadstone::remote {
namespace {

constexpr auto kUsualSideFiles = std::to_array<std::string_view>(
    {"config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json",
     "tokenizer.model", "special_tokens_map.json", "added_tokens.json", "vocab.json", "vocab.txt",
     "merges.txt", "spiece.model", "chat_template.jinja", "preprocessor_config.json",
     "adapter_config.json"});

bool names_weights(const std::string& name) {
  return formats::has_weights_extension(name) || formats::set_of_index(name);
}

void refuse_possible_folder(std::string_view place, const Response& response) {
  try {
    fail_refused(place, response);
  } catch (const Error& error) {
    fail(error.code(), "{}; if it is a folder, end the URL with /", error.what());
  }
}

/// Asks with GET, since a redirect may be signed for its method too.
ResolvedFile find_storage(Client& client, std::string_view place, const Request& request) {
  Request asked = request;
  const Response response = ask_for_link(client, place, asked);
  ResolvedFile found{request};
  if (response.is_redirect() || response.is_success()) found.request.url = response.url;
  return found;
}

class WebStore final : public RemoteStore {
 public:
  explicit WebStore(Url url)
      : RemoteStore(url.origin, HttpSettings::from_environment()), url_(std::move(url)) {}

  Path given() const { return url_.origin + decoded(url_.path); }

  bool is_folder(const Path& path) const override {
    return path.text().ends_with('/') || path == given().parent_path();
  }

  io::FolderListing list(const Path& folder) const override {
    std::vector<Path> candidates;
    candidates.reserve(kUsualSideFiles.size());
    for (const std::string_view name : kUsualSideFiles) candidates.push_back(folder / name);
    for (const std::string_view name : formats::standard_set_names()) {
      candidates.push_back(folder / name);
      candidates.push_back(folder / formats::index_name(name));
    }
    if (const auto shard = formats::number_of_shard(given().filename())) {
      for (std::size_t i = 1; i <= std::min(shard->count, Limits{}.files); ++i) {
        candidates.push_back(folder / formats::shard_name(shard->set, i, shard->count));
      }
    }
    expect(candidates);
    std::vector<std::string> names;
    for (const Path& path : candidates) {
      if (exists(path)) names.push_back(path.filename());
    }
    if (names.empty()) require_access(candidates.front());
    return listing_under("", names);
  }

  io::FolderListing list_with_set(const Path& folder, const std::string& /*set*/) const override {
    io::FolderListing listing = list(folder);
    if (std::ranges::any_of(listing.files, names_weights)) return listing;
    const std::vector<std::string> of_ranks = find_files_of_ranks(folder);
    std::ranges::copy(of_ranks, std::back_inserter(listing.files));
    std::ranges::sort(listing.files);
    if (folder == given() && of_ranks.empty()) {
      fail(ErrorCode::FileNotFound,
           "{}: it has no weights by a usual name, such as model.safetensors, and a web server's "
           "folder cannot be listed; name the file to open",
           folder.text());
    }
    return listing;
  }

 private:
  std::vector<std::string> find_files_of_ranks(const Path& folder) const {
    std::set<std::string> found;
    for (std::size_t before = SIZE_MAX; before != found.size();) {
      before = found.size();
      std::vector<Path> candidates;
      for (const std::string& name :
           formats::training::names_to_probe({found.begin(), found.end()})) {
        candidates.push_back(folder / name);
      }
      expect(candidates);
      for (const Path& path : candidates) {
        if (exists(path)) found.insert(path.filename());
      }
      check_limit(folder.text(), "the number of files", found.size(), Limits{}.files, "files");
    }
    return {found.begin(), found.end()};
  }

  void require_access(const Path& path) const {
    try {
      open(path);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::FileNotFound) throw;
    }
  }

  // What was given goes as it was spelled, since it may be signed. Its query may grant the folder.
  Route route_to(const Path& path) const override {
    const std::string folder = url_.path.substr(0, url_.path.rfind('/') + 1);
    const std::string name =
        path.text().substr(std::min(root().size() + decoded(folder).size(), path.text().size()));
    const Request request{
        url_.origin + (path == given() ? url_.path : folder + encoded_path(name)) + url_.query,
        {.origin = url_.origin, .user = url_.user, .password = url_.password}};
    const auto link = std::make_shared<SignedLink>([client = shared_client(), path, request] {
      return find_storage(*client, path.text(), request);
    });
    // A redirect is looked up apart only once its target is refused, since most URLs have none.
    // The links of a Hub, which counts each request for one, are looked up before the first range.
    const bool is_hubs = names_weights(name) && folder.find("/resolve/") != std::string::npos;
    const auto find = [request, link, is_hubs](const std::string& expired) {
      const bool is_direct = !is_hubs && (expired.empty() || expired == request.url);
      return is_direct ? Request(request) : link->get(expired).request;
    };
    return {
        .find = find,
        .refuse = path == given() && !names_weights(name) ? refuse_possible_folder : fail_refused,
        .last_resort = request};
  }

  Url url_;
};

}  // namespace

io::Place web_place(const std::string& url) {
  const auto store = std::make_shared<WebStore>(Url::parse(url, "the URL"));
  return {store, store->given()};
}

}  // namespace loadstone::remote
