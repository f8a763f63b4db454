#include "remote/http/signed_link.h"

#include "remote/http/url.h"

namespace loadstone::remote {

Response ask_for_link(Client& client, std::string_view place, Request& request) {
  request.range.reset();
  request.stays_on_origin = true;
  const Receiver no_body{.take = [](std::string_view) { return false; }};
  for (int redirects = 0; redirects <= kMostRedirects; ++redirects) {
    Response response =
        client.retrier(place).run([&] { return client.send(place, request, no_body); });
    if (!response.is_redirect() || !response.header("x-linked-etag").empty()) return response;
    const Url target = Url::parse(response.url, "the server's redirect");
    if (target.path.find("/resolve/") == std::string::npos) return response;
    aim_at(request, response.url);
  }
  fail_redirected_too_often(place);
}

ResolvedFile SignedLink::get(const std::string& expired) {
  const auto lock = lock_stoppably(mutex_);
  if (!resolved_ || resolved_->request.url == expired) resolved_ = resolve_();
  return *resolved_;
}

}  // namespace loadstone::remote
