#include "remote/aws/metadata.h"

#include <re2/re2.h>

#include <algorithm>

#include "core/messages.h"
#include "core/strings.h"
#include "io/environment.h"
#include "remote/http/client.h"
#include "remote/http/url.h"

namespace loadstone::remote::aws {
namespace {

/// A metadata service is on this host's own link, so it answers soon or is not there.
HttpSettings metadata_settings(const Config& config) {
  HttpSettings settings = config.http_settings();
  settings.timeout = std::min(settings.timeout, 5L);
  return settings;
}

std::string ask_metadata(Client& client, Request request) {
  request.stays_on_origin = true;
  request.avoids_proxy = true;
  const std::string origin = Url::parse(request.url, "the metadata service's address").origin;
  Response answer = client.ask(origin, request);
  if (!answer.is_success()) fail(ErrorCode::AccessDenied, "{} answered {}", origin, answer.status);
  return std::move(answer.body);
}

std::optional<std::string> container_url() {
  if (const auto path = io::variable({"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI"})) {
    return fmt::format("http://169.254.170.2{}{}", path->starts_with('/') ? "" : "/", *path);
  }
  std::optional<std::string> url = io::variable({"AWS_CONTAINER_CREDENTIALS_FULL_URI"});
  // The token and the keys travel in the clear only to this host, or to the agents of ECS and EKS.
  static const RE2 is_safe(R"(https:.*|http://(localhost|127(\.\d+){3}|\[::1\])"
                           R"(|169\.254\.170\.23?|\[fd00:ec2::23\])(:\d+)?)");
  if (url &&
      !RE2::FullMatch(Url::parse(*url, "AWS_CONTAINER_CREDENTIALS_FULL_URI").origin, is_safe)) {
    fail(ErrorCode::InvalidArgument,
         "AWS_CONTAINER_CREDENTIALS_FULL_URI must use https, unless its host is a loopback address "
         "or that of ECS or EKS");
  }
  return url;
}

std::string instance_endpoint(const Config& config) {
  const auto given =
      config.setting({"AWS_EC2_METADATA_SERVICE_ENDPOINT"}, "ec2_metadata_service_endpoint");
  if (given) return without_last_slashes(*given);
  const auto mode = config.setting({"AWS_EC2_METADATA_SERVICE_ENDPOINT_MODE"},
                                   "ec2_metadata_service_endpoint_mode");
  return to_lower(mode.value_or("")) == "ipv6" ? "http://[fd00:ec2::254]"
                                               : "http://169.254.169.254";
}

Keys fetch_instance_keys(const HttpSettings& settings, const std::string& endpoint) {
  Client client(settings);
  const std::string token =
      ask_metadata(client, {.url = endpoint + "/latest/api/token",
                            .method = "PUT",
                            .headers = {{"x-aws-ec2-metadata-token-ttl-seconds", "300"}}});
  Request request{.url = endpoint + "/latest/meta-data/iam/security-credentials/",
                  .headers = {{"x-aws-ec2-metadata-token", token}}};
  std::string role;
  if (!RE2::PartialMatch(ask_metadata(client, request), R"(^([\w+=,.@-]+))", &role)) {
    fail(ErrorCode::AccessDenied, "the instance has no role");
  }
  request.url += role;
  return keys_in_metadata_json(ask_metadata(client, request));
}

}  // namespace

std::optional<KeySource> container_role(const Config& config) {
  const std::optional<std::string> url = container_url();
  if (!url) return std::nullopt;
  return KeySource{"the container's role",
                   [url = *url, settings = metadata_settings(config),
                    token = io::variable({"AWS_CONTAINER_AUTHORIZATION_TOKEN"}),
                    token_file = io::variable({"AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"})] {
                     Request request{.url = url};
                     if (token) request.headers["authorization"] = *token;
                     if (token_file) request.headers["authorization"] = token_in_file(*token_file);
                     Client client(settings);
                     return keys_in_metadata_json(ask_metadata(client, request));
                   }};
}

std::optional<KeySource> instance_role(const Config& config, bool profile_asks) {
  const std::string is_disabled =
      to_lower(io::variable({"AWS_EC2_METADATA_DISABLED"}).value_or(""));
  const bool variable_asks =
      is_disabled == "false" || io::variable({"AWS_EC2_METADATA_SERVICE_ENDPOINT"});
  if (is_disabled == "true" || !(profile_asks || variable_asks)) return std::nullopt;
  return KeySource{"the instance's role",
                   [settings = metadata_settings(config), endpoint = instance_endpoint(config)] {
                     return fetch_instance_keys(settings, endpoint);
                   }};
}

}  // namespace loadstone::remote::aws
