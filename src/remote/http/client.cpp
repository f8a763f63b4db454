#include "remote/http/client.h"

#include "core/align.h"
#include "core/messages.h"
#include "remote/http/headers.h"
#include "remote/http/url.h"

namespace loadstone::remote {
namespace {

constexpr std::size_t kLongestAnswer = 64 * kMiB;

}  // namespace

Response Client::send(std::string_view place, Request request, const Receiver& receiver) {
  decltype(Response::headers) on_the_way;  // The Hub describes a file in its redirects.
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    Response response = pool_->exchange(place, request, settings_, receiver);
    response.headers.merge(on_the_way);
    if (!response.is_redirect()) return response;

    const std::string origin = Url::parse(request.url, "the URL").origin;
    if (origin_of_target(place, origin, response.url) != origin && request.stays_on_origin)
      return response;
    aim_at(request, response.url);
    on_the_way = std::move(response.headers);
    std::erase_if(on_the_way,
                  [](const auto& each) { return !each.first.starts_with("x-linked-"); });
  }
  fail_redirected_too_often(place);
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

void aim_at(Request& request, const std::string& target) {
  const std::string origin = Url::parse(target, "the server's redirect").origin;
  // Only the Hub's requests have a bearer token, and its mirrors send clients on to the Hub itself.
  if (!request.credentials.bearer.empty() && is_public_hub(origin))
    request.credentials.origin = origin;
  request.url = target;
}

void fail_redirected_too_often(std::string_view place) {
  fail(ErrorCode::Network, "{}: the server redirects more than {} times", place, kMostRedirects);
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
