#include "remote_targets.h"

#include <algorithm>
#include <filesystem>
#include <stdexcept>

#include "checks.h"
#include "remote/aws/xml.h"
#include "remote/http/headers.h"
#include "remote/hub/listings.h"
#include "remote/hub/location.h"
#include "remote/stores/remote_store.h"

namespace loadstone::fuzz {
namespace {

constexpr const char* kHubOrigin = "https://hub.example";

void require_promise(bool holds, const char* promise) {
  if (!holds) throw std::logic_error(promise);
}

void require_inside_its_folder(const std::string& name) {
  const std::filesystem::path path = std::filesystem::path(name).lexically_normal();
  require_promise(!name.empty() && name.find('\0') == std::string::npos && path.is_relative() &&
                      *path.begin() != "..",
                  "a name stays inside its folder");
}

/// False if `follow` throws an error, which must blame the server.
bool is_followed(const std::function<void()>& follow) {
  try {
    follow();
    return true;
  } catch (const Error& error) {
    require_promise(error.code() == ErrorCode::Network, "a bad link is the server's fault");
    return false;
  }
}

void require_secure(const std::string& url) {
  require_promise(remote::Url::parse(url, "the link").origin.starts_with("https://"),
                  "no link leaves https");
}

}  // namespace

bool http_response(std::string_view input) {
  remote::Response response{.url = std::string(kHubOrigin) + "/api/models/a/b/tree/main"};
  while (!input.empty()) {
    const std::size_t length = std::min(input.find('\n'), input.size() - 1) + 1;
    remote::add_header_line(response, input.substr(0, length));
    input.remove_prefix(length);
  }
  if (const auto served = remote::served_range(response)) {
    require_promise(served->range.size > 0 && served->range.offset < served->total &&
                        served->range.size <= served->total - served->range.offset,
                    "a range lies within its file");
  }
  require_promise(remote::wait_asked_by(response).count() >= 0, "no wait is negative");
  require_promise(
      remote::content_hash(response).find_first_not_of("0123456789abcdef") == std::string::npos,
      "a hash is fit to name a file");
  const bool has_sound_links = is_followed([&] {
    if (const std::string next = remote::next_page("fuzz", response); !next.empty())
      require_secure(next);
    if (!response.is_redirect()) return;
    const std::string target = remote::absolute_url(response.url, response.header("location"));
    remote::origin_of_target("fuzz", kHubOrigin, target);
    require_secure(target);
  });
  return response.status != 0 && has_sound_links;
}

bool hub_listing(std::string_view input) {
  std::vector<std::string> files;
  const bool is_listing = succeeds([&] {
    files = input.starts_with('[') ? remote::parse_tree_page("fuzz", input)
                                   : remote::parse_summary("fuzz", input).files;
  });
  std::ranges::for_each(files, require_inside_its_folder);
  return is_listing;
}

bool s3_xml(std::string_view input) {
  const std::optional<remote::aws::ListingPage> page = remote::aws::listing_page_in(input);
  if (page) {
    const io::FolderListing listing = remote::listing_under("model/", page->keys);
    std::ranges::for_each(listing.files, require_inside_its_folder);
    std::ranges::for_each(listing.folders, require_inside_its_folder);
  }
  const bool has_keys = succeeds([&] { remote::aws::keys_in_sts_xml(input); });
  return !remote::aws::error_code_in(input).empty() || page || has_keys;
}

bool hub_address(std::string_view input) {
  const std::string text(input);
  std::optional<remote::HubLocation> location;
  is_granted([&] {
    location = text.starts_with("hf://") ? remote::HubLocation::parse(text.substr(5))
                                         : remote::HubLocation::of_address(
                                               remote::Url::parse(text, "the URL"), kHubOrigin);
  });
  if (!location) return false;
  require_inside_its_folder(location->id);
  require_inside_its_folder(location->revision);
  if (!location->file.empty()) require_inside_its_folder(location->file);
  const auto again = remote::HubLocation::parse(location->root.substr(5) + "/file");
  require_promise(again.kind == location->kind && again.id == location->id &&
                      again.revision == location->revision && again.file == "file",
                  "the URL of a file names the same repository");
  return true;
}

}  // namespace loadstone::fuzz
