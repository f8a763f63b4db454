#include "remote/http/headers.h"

#include <re2/re2.h>

#include <algorithm>

#include "core/messages.h"
#include "core/strings.h"
#include "remote/http/url.h"

namespace loadstone::remote {

void add_header_line(Response& response, std::string_view line) {
  constexpr std::size_t kMostHeaders = 256;
  constexpr std::size_t kLongestList = 65'536;
  static const RE2 status(R"(^HTTP/\S+ +(\d{3}))", RE2::Latin1);
  static const RE2 field(R"(([^:\s]+):[ \t]*(.*?)\s*)", RE2::Latin1);
  std::string name;
  std::string value;
  if (RE2::PartialMatch({line.data(), line.size()}, status, &response.status)) {
    response.headers.clear();
  } else if (RE2::FullMatch({line.data(), line.size()}, field, &name, &value) &&
             response.headers.size() < kMostHeaders) {
    const auto [header, is_new] = response.headers.try_emplace(to_lower(name), value);
    // A list may be spread over several lines. Of any other header, the first line counts.
    const bool is_list = header->first == "link" || header->first == "ratelimit";
    if (!is_new && is_list && header->second.size() < kLongestList) header->second += ", " + value;
  }
}

std::optional<ServedRange> served_range(const Response& response) {
  static const RE2 form(R"((?i)bytes[ =](\d{1,18})-(\d{1,18})/(\d{1,18}))");
  std::uint64_t first = 0;
  std::uint64_t last = 0;
  std::uint64_t total = 0;
  if (!RE2::FullMatch(response.header("content-range"), form, &first, &last, &total) ||
      first > last || last >= total ||
      response.number("content-length").value_or(last + 1 - first) != last + 1 - first) {
    return std::nullopt;
  }
  return ServedRange{{first, last + 1 - first}, total};
}

std::chrono::seconds wait_asked_by(const Response& response) {
  static const RE2 quota("([^,]+)", RE2::Latin1);
  static const RE2 spent(R"(\br\s*=\s*0+\b)", RE2::Latin1);
  static const RE2 renewal(R"(\bt\s*=\s*(\d{1,9}))", RE2::Latin1);
  std::chrono::seconds wait = std::max(response.asked_wait, std::chrono::seconds(0));
  if (response.status != 429) return wait;
  const std::string quotas = response.header("ratelimit");
  re2::StringPiece rest(quotas);
  for (std::string each; RE2::FindAndConsume(&rest, quota, &each);) {
    if (int seconds = 0;
        RE2::PartialMatch(each, spent) && RE2::PartialMatch(each, renewal, &seconds)) {
      wait = std::max(wait, std::chrono::seconds(seconds + 1));  // The server may round it down.
    }
  }
  return wait;
}

std::string next_page(std::string_view place, const Response& response) {
  static const RE2 next(R"re((?i)<([^<>]*)>[^<]*;\s*rel\s*=\s*(?:"(?:[^"]* )?)?next\b)re",
                        RE2::Latin1);
  std::string reference;
  if (!RE2::PartialMatch(response.header("link"), next, &reference)) return {};
  std::string target = absolute_url(response.url, reference);
  origin_of_target(place, Url::parse(response.url, "the URL").origin, target);
  return target;
}

std::string origin_of_target(std::string_view place, const std::string& from,
                             const std::string& target) {
  std::string origin;
  try {
    origin = Url::parse(target, "the server's redirect").origin;
  } catch (const Error& error) {
    fail(ErrorCode::Network, "{}: {}", place, error.what());
  }
  if (from.starts_with("https:") && !origin.starts_with("https:")) {
    fail(ErrorCode::Network, "{}: the server redirects from https to plain http", place);
  }
  return origin;
}

std::string content_hash(const Response& response) {
  static const RE2 form(R"re((?:W/)?"?([0-9a-f]{40}|[0-9a-f]{64})"?)re");
  const std::string linked = response.header("x-linked-etag");
  std::string hash;
  RE2::FullMatch(linked.empty() ? response.header("etag") : linked, form, &hash);
  return hash;
}

}  // namespace loadstone::remote
