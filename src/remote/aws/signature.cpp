#include "remote/aws/signature.h"

#include <fmt/ranges.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <re2/re2.h>

#include <array>
#include <new>
#include <ranges>
#include <set>
#include <span>

#include "remote/http/url.h"
#include "remote/http/utc.h"

namespace loadstone::remote::aws {
namespace {

using Digest = std::array<unsigned char, SHA256_DIGEST_LENGTH>;

std::span<const unsigned char> octets_of(std::string_view text) {
  return {reinterpret_cast<const unsigned char*>(text.data()), text.size()};
}

std::string hex_of(const Digest& digest) { return fmt::format("{:02x}", fmt::join(digest, "")); }

std::string sha256_of(std::string_view text) {
  Digest digest{};
  if (SHA256(octets_of(text).data(), text.size(), digest.data()) == nullptr) throw std::bad_alloc();
  return hex_of(digest);
}

Digest hmac_of(std::span<const unsigned char> key, std::string_view text) {
  Digest digest{};
  if (HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), octets_of(text).data(),
           text.size(), digest.data(), nullptr) == nullptr) {
    throw std::bad_alloc();
  }
  return digest;
}

/// The parameters in order, and encoded in one way, whichever way a redirect wrote them.
std::string canonical_query(const std::string& query) {
  static const RE2 parameter("[?&]([^&=]*)=?([^&]*)", RE2::Latin1);
  std::multiset<std::pair<std::string, std::string>> parameters;
  re2::StringPiece rest(query);
  for (std::string name, value; RE2::Consume(&rest, parameter, &name, &value);) {
    parameters.emplace(encoded(decoded(name)), encoded(decoded(value)));
  }
  std::string text;
  for (const auto& [name, value] : parameters) {
    text += fmt::format("{}{}={}", text.empty() ? "" : "&", name, value);
  }
  return text;
}

std::string_view method_of(const Request& request) {
  if (!request.method.empty()) return request.method;
  return request.headers_only ? "HEAD" : "GET";
}

}  // namespace

RequestHeaders signature_of(const Request& request, const Keys& keys, const std::string& region,
                            const std::string& service) {
  const Url url = Url::parse(request.url, "the URL");
  const Time now = time_now();
  const std::string date = utc_date(now);
  const std::string time = date + 'T' + utc_time_of_day(now, "") + 'Z';
  const std::string body_hash = sha256_of(request.body);
  RequestHeaders added{{"x-amz-content-sha256", body_hash}, {"x-amz-date", time}};
  if (!keys.session_token.empty()) added["x-amz-security-token"] = keys.session_token;

  RequestHeaders covered = request.headers;
  covered.insert(added.begin(), added.end());
  covered["host"] = url.origin.substr(url.origin.find("//") + 2);
  std::string lines;
  for (const auto& [name, value] : covered) lines += fmt::format("{}:{}\n", name, value);
  const std::string names = fmt::to_string(fmt::join(std::views::keys(covered), ";"));
  const std::string canonical_request =
      fmt::format("{}\n{}\n{}\n{}\n{}\n{}", method_of(request), url.path,
                  canonical_query(url.query), lines, names, body_hash);

  const std::string scope = fmt::format("{}/{}/{}/aws4_request", date, region, service);
  Digest signing_key = hmac_of(octets_of("AWS4" + keys.secret_access_key), date);
  signing_key = hmac_of(hmac_of(hmac_of(signing_key, region), service), "aws4_request");
  const Digest signature = hmac_of(signing_key, fmt::format("AWS4-HMAC-SHA256\n{}\n{}\n{}", time,
                                                            scope, sha256_of(canonical_request)));
  added["authorization"] =
      fmt::format("AWS4-HMAC-SHA256 Credential={}/{}, SignedHeaders={}, Signature={}",
                  keys.access_key_id, scope, names, hex_of(signature));
  return added;
}

}  // namespace loadstone::remote::aws
