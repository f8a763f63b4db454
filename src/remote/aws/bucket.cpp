#include "remote/aws/bucket.h"

#include <re2/re2.h>

#include "core/messages.h"
#include "io/environment.h"
#include "remote/aws/signature.h"
#include "remote/aws/xml.h"
#include "remote/http/url.h"

namespace loadstone::remote::aws {
namespace {

enum class AddressingStyle : std::uint8_t { Auto, Path, Virtual };

AddressingStyle addressing_style_of(const Profile& profile) {
  const std::string style = profile["s3.addressing_style"].value_or("auto");
  if (style == "auto") return AddressingStyle::Auto;
  if (style == "path") return AddressingStyle::Path;
  if (style == "virtual") return AddressingStyle::Virtual;
  fail(ErrorCode::InvalidArgument, "the addressing_style of {} is {}, not auto, path or virtual",
       profile.title(), in_quotes(style));
}

/// An IP address takes no label in front, and a wildcard certificate covers only one.
bool fits_in_host(const std::string& bucket, const std::string& endpoint) {
  return !RE2::PartialMatch(endpoint, R"(^https?://(\[|[\d.]+(:|/|$)))") &&
         RE2::FullMatch(bucket, endpoint.starts_with("https:") ? "[a-z0-9-]+" : "[a-z0-9.-]+");
}

std::string address_of(const std::string& bucket, std::string endpoint, bool prefers_host) {
  if (!prefers_host || !fits_in_host(bucket, endpoint)) return endpoint + '/' + bucket;
  return endpoint.insert(endpoint.find("//") + 2, bucket + '.');
}

}  // namespace

Bucket Bucket::find(const std::string& name, const Config& config, Client& client) {
  const std::string place = "s3://" + name;
  const std::optional<std::string> endpoint = config.endpoint("s3", "AWS_ENDPOINT_URL_S3");
  const AddressingStyle style = addressing_style_of(config.profile());
  Bucket bucket{"", config.region(), find_identity(config, place)};
  if (bucket.identity.keys) bucket.identity.keys->current();
  const auto set_address = [&](bool prefers_host) {
    bucket.address =
        address_of(name, endpoint ? *endpoint : amazon_endpoint("s3", bucket.region), prefers_host);
  };

  // Amazon prefers the host. Most other services know only the path, and a few refuse it.
  bool prefers_host = endpoint ? style == AddressingStyle::Virtual : style != AddressingStyle::Path;
  if (endpoint && style == AddressingStyle::Auto && fits_in_host(name, *endpoint)) {
    set_address(false);
    const Response answer = client.ask(place, bucket.request("?list-type=2&max-keys=1"));
    prefers_host = refuses_addressing_by_path(error_code_in(answer.body));
  }
  set_address(prefers_host);

  // Even a refusal says where the bucket is. A profile's region may be meant for another service.
  if (!endpoint || !io::variable({"AWS_REGION", "AWS_DEFAULT_REGION"})) {
    const Response answer =
        client.ask(place, {.url = bucket.address, .headers_only = true, .stays_on_origin = true});
    RE2::FullMatch(answer.header("x-amz-bucket-region"), "([a-z0-9-]+)", &bucket.region);
    set_address(prefers_host);
  }
  return bucket;
}

Request Bucket::request(std::string_view rest) const {
  Request request{.url = fmt::format("{}/{}", address, rest),
                  .credentials = {.origin = Url::parse(address, "the bucket's address").origin}};
  if (identity.keys) {
    request.credentials.sign = [keys = identity.keys, in = region](const Request& attempt) {
      return signature_of(attempt, keys->current(), in, "s3");
    };
  }
  return request;
}

// These are the codes of CoreWeave, Alibaba and Volcengine.
bool refuses_addressing_by_path(std::string_view code) {
  return code == "PathStyleRequestNotAllowed" || code == "SecondLevelDomainForbidden" ||
         code == "InvalidPathAccess";
}

}  // namespace loadstone::remote::aws
