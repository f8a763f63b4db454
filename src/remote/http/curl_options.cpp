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
}

void CurlOptions::trust(X509_STORE* trusted) {
  if (trusted == nullptr) return;
  set(CURLOPT_CAINFO, nullptr);
  set(CURLOPT_CAPATH, nullptr);
  set(CURLOPT_SSL_CTX_FUNCTION, &use_store);
  set(CURLOPT_SSL_CTX_DATA, trusted);
}

void CurlOptions::ask_for(const Request& request, const Url& url) {
  if (url.origin == request.credentials.origin) authenticate(request.credentials);
  set(CURLOPT_URL, (url.origin + url.path + url.query).c_str());
  set(CURLOPT_NOBODY, request.headers_only ? 1L : 0L);
  add_header("Accept-Encoding", "identity");
  if (const auto& range = request.range) {
    set(CURLOPT_RANGE, fmt::format("{}-{}", range->offset, range->end() - 1).c_str());
  }
}

void CurlOptions::authenticate(const Credentials& credentials) {
  if (!credentials.bearer.empty()) add_header("Authorization", "Bearer " + credentials.bearer);
  if (credentials.user.empty()) return;
  set(CURLOPT_USERNAME, credentials.user.c_str());
  set(CURLOPT_PASSWORD, credentials.password.c_str());
  if (credentials.aws_region.empty()) return;
  set(CURLOPT_AWS_SIGV4, fmt::format("aws:amz:{}:s3", credentials.aws_region).c_str());
  // S3 needs the hash of the request's body, which is empty. libcurl adds it only from 8.0 on.
  add_header("x-amz-content-sha256",
             "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
  if (!credentials.aws_token.empty()) add_header("x-amz-security-token", credentials.aws_token);
}

}  // namespace loadstone::remote
