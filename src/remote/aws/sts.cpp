#include "remote/aws/sts.h"

#include "core/messages.h"
#include "remote/aws/signature.h"
#include "remote/aws/xml.h"
#include "remote/http/client.h"
#include "remote/http/url.h"

namespace loadstone::remote::aws {
namespace {

std::string form_field(std::string_view name, const std::optional<std::string>& value) {
  return value ? fmt::format("&{}={}", name, encoded(*value)) : "";
}

Request sts_request(const Config& config, std::string_view action, const Role& role) {
  const std::optional<std::string> endpoint = config.endpoint("sts", "AWS_ENDPOINT_URL_STS");
  const std::string url = (endpoint ? *endpoint : amazon_endpoint("sts", config.region())) + '/';
  const std::string session_name =
      fmt::format("loadstone-{}", time_now().time_since_epoch().count());
  return {.url = url,
          .credentials = {.origin = Url::parse(url, "the address of STS").origin},
          .stays_on_origin = true,
          .method = "POST",
          .body = fmt::format("Action={}&Version=2011-06-15", action) +
                  form_field("RoleArn", role.arn) +
                  form_field("RoleSessionName", role.session_name.value_or(session_name)) +
                  form_field("ExternalId", role.external_id) +
                  form_field("DurationSeconds", role.duration_seconds),
          .headers = {{"content-type", "application/x-www-form-urlencoded; charset=utf-8"}}};
}

// Of a refusal only the code is shown, since the rest can quote the request and its token.
Keys ask_sts(const HttpSettings& settings, const Request& request) {
  const std::string place = "STS at " + request.credentials.origin;
  const Response answer = Client(settings).ask(place, request);
  if (answer.is_success()) return keys_in_sts_xml(answer.body);
  const std::string code = error_code_in(answer.body);
  fail(ErrorCode::AccessDenied, "{} answered {}", place,
       code.empty() ? std::to_string(answer.status) : in_quotes(code));
}

}  // namespace

KeySource assumed_role(const Config& config, const Role& role, KeySource caller) {
  return {
      fmt::format("the role {}, assumed with the keys from {}", in_quotes(role.arn), caller.name),
      [unsigned_request = sts_request(config, "AssumeRole", role), region = config.region(),
       settings = config.http_settings(), fetch = std::move(caller.fetch)] {
        Request request = unsigned_request;
        request.credentials.sign = [&, keys = fetch()](const Request& attempt) {
          return signature_of(attempt, keys, region, "sts");
        };
        return ask_sts(settings, request);
      }};
}

KeySource web_identity_role(const Config& config, const Role& role, const std::string& token_file) {
  return {fmt::format("the role {}, assumed with a web identity", in_quotes(role.arn)),
          [tokenless_request = sts_request(config, "AssumeRoleWithWebIdentity", role),
           settings = config.http_settings(), token_file] {
            Request request = tokenless_request;
            request.body += form_field("WebIdentityToken", token_in_file(token_file));
            return ask_sts(settings, request);
          }};
}

}  // namespace loadstone::remote::aws
