#include "remote/http/curl_options.h"

#include <openssl/ssl.h>

#include <new>

#include "core/align.h"

namespace loadstone::remote {
namespace {

CURLcode use_store(CURL* /*handle*/, void* context, void* store) {
  SSL_CTX_set1_cert_store(static_cast<SSL_CTX*>(context), static_cast<X509_STORE*>(store));
  return CURLE_OK;
}

}  // namespace

void CurlOptions::add_header(std::string_view name, const std::string& value) {
  if (value.find_first_of("\r\n") != std::string::npos) {
    fail(ErrorCode::InvalidArgument, "the token for {} holds a line break", name);
  }
  curl_slist* longer =
      curl_slist_append(headers_.get(), fmt::format("{}: {}", name, value).c_str());
  if (longer == nullptr) throw std::bad_alloc();
  if (!headers_) headers_.reset(longer);
  set(CURLOPT_HTTPHEADER, longer);
}

void CurlOptions::follow(const HttpSettings& settings) {
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_USERAGENT, "loadstone/" LOADSTONE_VERSION);
  // Each connection carries one transfer at a time, so HTTP/2 would add only its flow control.
  set(CURLOPT_HTTP_VERSION, static_cast<long>(CURL_HTTP_VERSION_1_1));
  set(CURLOPT_BUFFERSIZE, static_cast<long>(256 * kKiB));
  set(CURLOPT_MAXCONNECTS, 2L);
  set(CURLOPT_PATH_AS_IS, 1L);
  set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  set(CURLOPT_CONNECTTIMEOUT, settings.timeout);
  if (!settings.trusted_file.empty()) set(CURLOPT_CAINFO, settings.trusted_file.c_str());
  if (!settings.trusted_folder.empty()) set(CURLOPT_CAPATH, settings.trusted_folder.c_str());
  // Windows keeps its certificates in a store, and in no file.
  if (settings.trusted_file.empty() && settings.trusted_folder.empty())
    set(CURLOPT_SSL_OPTIONS, static_cast<long>(CURLSSLOPT_NATIVE_CA));
}

void CurlOptions::trust(X509_STORE* trusted) {
  if (trusted == nullptr) return;
  set(CURLOPT_CAINFO, nullptr);
  set(CURLOPT_CAPATH, nullptr);
  set(CURLOPT_SSL_CTX_FUNCTION, &use_store);
  set(CURLOPT_SSL_CTX_DATA, trusted);
}

void CurlOptions::ask_for(const Request& request, const Url& url) {
  if (url.origin == request.credentials.origin) authenticate(request);
  set(CURLOPT_URL, (url.origin + url.path + url.query).c_str());
  set(CURLOPT_NOBODY, request.headers_only ? 1L : 0L);
  if (!request.method.empty()) {
    set(CURLOPT_COPYPOSTFIELDS, request.body.c_str());
    set(CURLOPT_CUSTOMREQUEST, request.method.c_str());
  }
  if (request.avoids_proxy) set(CURLOPT_PROXY, "");
  for (const auto& [name, value] : request.headers) add_header(name, value);
  add_header("Accept-Encoding", "identity");
  if (const auto& range = request.range) {
    set(CURLOPT_RANGE, fmt::format("{}-{}", range->offset, range->end() - 1).c_str());
  }
}

void CurlOptions::authenticate(const Request& request) {
  const Credentials& credentials = request.credentials;
  if (!credentials.bearer.empty()) add_header("Authorization", "Bearer " + credentials.bearer);
  if (credentials.sign) {
    for (const auto& [name, value] : credentials.sign(request)) add_header(name, value);
  }
  if (credentials.user.empty()) return;
  set(CURLOPT_USERNAME, credentials.user.c_str());
  set(CURLOPT_PASSWORD, credentials.password.c_str());
}

}  // namespace loadstone::remote
