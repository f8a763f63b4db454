#include "remote/http/client.h"

#include <re2/re2.h>

#include "core/align.h"
#include "core/messages.h"
#include "remote/http/url.h"

namespace loadstone::remote {
namespace {

constexpr int kMostRedirects = 10;
constexpr std::size_t kLongestAnswer = 64 * kMiB;

void throw_if_passing(const Response& response) {
  const long status = response.status;
  if (status != 408 && status != 429 && status != 500 && (status < 502 || status > 504)) return;
  Setback setback{fmt::format("the server answered {}", status), response.asked_wait,
                  status == 429};
  static const RE2 reset(R"(\bt=(\d{1,9}))");
  if (int seconds = 0;
      status == 429 && RE2::PartialMatch(response.header("ratelimit"), reset, &seconds)) {
    setback.asked_wait = std::max(setback.asked_wait, std::chrono::seconds(seconds));
  }
  throw std::move(setback);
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

}  // namespace

Response Client::send(std::string_view place, Request request, const Receiver& receiver) {
  decltype(Response::headers) on_the_way;  // The Hub describes a file in its redirects.
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    Response response = pool_->exchange(place, request, settings_, receiver);
    throw_if_passing(response);
    response.headers.merge(on_the_way);
    if (response.status / 100 != 3 || response.header("location").empty()) return response;

    const std::string origin = Url::parse(request.url, "the URL").origin;
    if (origin_of_target(place, origin, response.url) != origin && request.stays_on_origin)
      return response;
    request.url = response.url;
    on_the_way = std::move(response.headers);
    std::erase_if(on_the_way,
                  [](const auto& each) { return !each.first.starts_with("x-linked-"); });
  }
  fail(ErrorCode::Network, "{}: the server redirects more than {} times", place, kMostRedirects);
}

Response Client::ask(std::string_view place, const Request& request) {
  return retrier(place).run([&] {
    std::string body;
    const auto take = [&](std::string_view bytes) {
      if (body.append(bytes).size() <= kLongestAnswer) return true;
      fail(ErrorCode::Network, "{}: the server's answer is over {} bytes", place,
           grouped(kLongestAnswer));
    };
    Response response = send(place, request, {.take = take});
    if (response.is_success()) response.body = std::move(body);
    return response;
  });
}

void fail_refused(std::string_view place, const Response& response) {
  if (response.status == 404 || response.status == 410) {
    fail(ErrorCode::FileNotFound, "{}: there is no such file: the server answered {}", place,
         response.status);
  }
  if (response.status == 401 || response.status == 403) {
    fail(ErrorCode::AccessDenied,
         "{}: access denied: the server answered {}; check the credentials, or whether the link "
         "has expired",
         place, response.status);
  }
  fail(ErrorCode::Network, "{}: the server answered {}", place, response.status);
}

}  // namespace loadstone::remote
