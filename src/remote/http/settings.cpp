#include "remote/http/settings.h"

#include <curl/curl.h>
#include <re2/re2.h>

#include <algorithm>

#include "core/messages.h"
#include "io/environment.h"
#include "io/folder.h"

namespace loadstone::remote {
namespace {

long count_in(const char* name, long otherwise) {
  const std::optional<std::string> text = name == nullptr ? std::nullopt : io::variable({name});
  if (!text) return otherwise;
  long count = 0;
  if (RE2::FullMatch(*text, R"((\d{1,18}))", &count)) return std::min(count, 86'400L);
  fail(ErrorCode::InvalidArgument, "{} is {}, not a whole number", name, in_quotes(*text));
}

/// A libcurl that we carry with us cannot know where this system keeps its certificates.
std::string system_bundle() {
  const char* own = curl_version_info(CURLVERSION_NOW)->cainfo;
  if (own != nullptr && io::entry_exists(own)) return {};
  for (const Path& path : io::system::certificate_bundles()) {
    if (io::entry_exists(path)) return path;
  }
  return {};
}

}  // namespace

HttpSettings HttpSettings::from_environment(const char* timeout_variable,
                                            const char* trust_variable) {
  std::optional<std::string> trusted =
      trust_variable == nullptr ? std::nullopt : io::variable({trust_variable});
  if (!trusted) trusted = io::variable({"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"});
  return {
      .timeout = std::max(1L, count_in("LOADSTONE_HTTP_TIMEOUT", count_in(timeout_variable, 15))),
      .retries = count_in("LOADSTONE_HTTP_RETRIES", 4),
      .trusted_file = trusted ? *trusted : system_bundle(),
      .trusted_folder = io::variable({"SSL_CERT_DIR"}).value_or("")};
}

HttpSettings HttpSettings::for_one_try(const char* timeout_variable) const {
  HttpSettings hasty = *this;
  hasty.timeout = std::max(1L, count_in(timeout_variable, std::min(timeout, 10L)));
  hasty.retries = 0;
  return hasty;
}

}  // namespace loadstone::remote
