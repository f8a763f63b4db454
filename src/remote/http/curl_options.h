#pragma once

#include <curl/curl.h>
#include <openssl/x509.h>

#include <memory>
#include <string>
#include <string_view>

#include "core/messages.h"
#include "remote/http/request.h"
#include "remote/http/settings.h"
#include "remote/http/url.h"

namespace loadstone::remote {

/// Sets up one of libcurl's handles afresh. It owns the headers, so it must outlive the transfer.
class CurlOptions {
 public:
  explicit CurlOptions(CURL* handle) : handle_(handle) { curl_easy_reset(handle); }

  template <class Value>
  void set(CURLoption option, Value value) {
    const CURLcode code = curl_easy_setopt(handle_, option, value);
    if (code == CURLE_OK) return;
    fail(ErrorCode::Unsupported, "libcurl refuses its option {}: {}", static_cast<int>(option),
         curl_easy_strerror(code));
  }

  void add_header(std::string_view name, const std::string& value);
  void follow(const HttpSettings& settings);
  /// In place of the settings' certificates, unless it is null.
  void trust(X509_STORE* trusted);
  /// `url` is the request's own, parsed.
  void ask_for(const Request& request, const Url& url);

 private:
  void authenticate(const Request& request);

  CURL* handle_;
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers_{nullptr,
                                                                       curl_slist_free_all};
};

}  // namespace loadstone::remote
