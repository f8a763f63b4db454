#include "remote/hub/repository.h"

#include <algorithm>

#include "core/messages.h"
#include "remote/http/headers.h"
#include "remote/http/url.h"
#include "remote/hub/environment.h"

namespace loadstone::remote {

HttpSettings hub_settings() { return HttpSettings::from_environment("HF_HUB_DOWNLOAD_TIMEOUT"); }

Repository::Repository(HubLocation location, std::shared_ptr<Client> client)
    : location_(std::move(location)),
      client_(std::move(client)),
      endpoint_(hub_endpoint()),
      credentials_{.origin = Url::parse(endpoint_, "HF_ENDPOINT").origin, .bearer = hub_token()} {}

Repository Repository::with_one_try(bool waits_if_busy) const {
  Repository hasty = *this;
  HttpSettings settings = client_->settings().for_one_try("HF_HUB_ETAG_TIMEOUT");
  if (waits_if_busy) settings.retries_if_busy = client_->settings().retries;
  hasty.client_ = std::make_shared<Client>(std::move(settings));
  return hasty;
}

std::string Repository::api_url(std::string_view question) const {
  return fmt::format("{}/api/{}/{}/{}", endpoint_, location_.kind, location_.id, question);
}

Commit Repository::summary() const {
  const std::string& place = location_.root;
  const Response response =
      client_->ask(place, {api_url("revision/" + encoded(location_.revision)), credentials_});
  if (!response.is_success()) refuse(place, response);
  return parse_summary(place, response.body);
}

std::vector<std::string> Repository::tree(const std::string& within) const {
  constexpr int kMostTreePages = 1000;  // The Hub puts 1,000 entries on each.
  const std::string& place = location_.root;
  Request request{
      api_url(fmt::format("tree{}{}?recursive=true", within.empty() ? "" : "/", encoded(within))),
      credentials_};
  std::vector<std::string> files;
  for (int pages = 0; pages < kMostTreePages; ++pages) {
    const Response page = client_->ask(place, request);
    if (!page.is_success()) refuse(place, page);
    std::ranges::move(parse_tree_page(place, page.body), std::back_inserter(files));
    const std::string next = next_page(place, page);
    if (next.empty()) {
      std::ranges::sort(files);
      return files;
    }
    if (next == request.url)
      fail(ErrorCode::Network, "{}: a page of the Hub's listing leads to itself", place);
    aim_at(request, next);
  }
  fail(ErrorCode::Unsupported, "{}: the Hub's listing of it has over {} pages", place,
       grouped(kMostTreePages));
}

std::shared_ptr<SignedLink> Repository::link_to(const std::string& commit,
                                                const std::string& file) const {
  return std::make_shared<SignedLink>(
      [repository = *this, commit, file] { return repository.resolve(commit, file); });
}

Route Repository::route_through(std::shared_ptr<SignedLink> link) const {
  return {.find = [link = std::move(link)](
                      const std::string& expired) { return link->get(expired).request; },
          .refuse = [repository = *this](
                        std::string_view place,
                        const Response& response) { repository.refuse(place, response); },
          .is_immutable = !location_.is_bucket()};
}

ResolvedFile Repository::resolve(const std::string& commit, const std::string& file) const {
  const std::string place = location_.root + '/' + file;
  // A path in a bucket is one name, so even its slashes are encoded.
  const std::string name =
      location_.is_bucket() ? encoded(file) : commit + '/' + encoded_path(file);
  Request request{.url = fmt::format("{}/{}{}/resolve/{}", endpoint_,
                                     location_.kind == "models" ? "" : location_.kind + '/',
                                     location_.id, name),
                  .credentials = credentials_,
                  .headers_only = true};
  const Response response = ask_for_link(*client_, place, request);
  if (!response.is_success() && !response.is_redirect()) refuse(place, response);
  ResolvedFile resolved{{response.url, request.credentials},
                        content_hash(response),
                        response.number("x-linked-size")};
  if (!resolved.size && response.is_success()) resolved.size = response.number("content-length");
  return resolved;
}

void Repository::refuse(std::string_view place, const Response& response) const {
  const std::string code = response.header("x-error-code");
  const char* token =
      credentials_.bearer.empty() ? "set HF_TOKEN" : "check that the token in use has access";
  if (code == "GatedRepo") {
    fail(ErrorCode::AccessDenied,
         "{}: the repository is gated; accept its terms on its page at {}, and {}", place,
         credentials_.origin, token);
  }
  if (code == "RevisionNotFound") {
    throw NoSuchRevision(
        fmt::format("{}: the repository has no revision {}", place, in_quotes(location_.revision)));
  }
  if (response.status == 401 && !credentials_.bearer.empty() && code.empty()) {
    fail(ErrorCode::AccessDenied, "{}: the Hub refuses the token; check HF_TOKEN, or log in again",
         place);
  }
  if (code == "RepoNotFound" || response.status == 401) {
    fail(ErrorCode::FileNotFound, "{}: there is no such {}; if it is private, {}", place,
         location_.is_bucket() ? "bucket" : "repository", token);
  }
  fail_refused(place, response);
}

}  // namespace loadstone::remote
