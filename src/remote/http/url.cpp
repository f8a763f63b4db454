#include "remote/http/url.h"

#include <curl/curl.h>
#include <re2/re2.h>

#include <memory>
#include <new>

#include "core/messages.h"
#include "core/strings.h"

namespace loadstone::remote {
namespace {

using CurlText = std::unique_ptr<char, decltype(&curl_free)>;
using CurlUrl = std::unique_ptr<CURLU, decltype(&curl_url_cleanup)>;

CurlUrl new_url() {
  CurlUrl url(curl_url(), curl_url_cleanup);
  if (!url) throw std::bad_alloc();
  return url;
}

}  // namespace

Url Url::parse(const std::string& text, std::string_view what) {
  const CurlUrl url = new_url();
  const CURLUcode code =
      curl_url_set(url.get(), CURLUPART_URL, text.c_str(), CURLU_PATH_AS_IS | CURLU_ALLOW_SPACE);
  const auto part = [&](CURLUPart which, std::string_view before = "", unsigned flags = 0) {
    char* value = nullptr;
    curl_url_get(url.get(), which, &value, flags);
    const CurlText owned(value, curl_free);
    return value == nullptr ? std::string() : std::string(before) + value;
  };
  const std::string scheme = part(CURLUPART_SCHEME);
  if (code != CURLUE_OK || (scheme != "http" && scheme != "https")) {
    fail(ErrorCode::InvalidArgument, "{} is not valid: {}", what,
         code != CURLUE_OK ? curl_url_strerror(code) : "it must begin with http:// or https://");
  }
  Url parts{scheme + "://" + to_lower(part(CURLUPART_HOST)) +
                part(CURLUPART_PORT, ":", CURLU_NO_DEFAULT_PORT),
            part(CURLUPART_PATH), part(CURLUPART_QUERY, "?"), decoded(part(CURLUPART_USER)),
            decoded(part(CURLUPART_PASSWORD))};
  RE2::GlobalReplace(&parts.path, " ", "%20");
  RE2::GlobalReplace(&parts.query, " ", "%20");
  return parts;
}

std::string absolute_url(const std::string& base, const std::string& reference) {
  const CurlUrl url = new_url();
  for (const std::string* text : {&base, &reference}) {
    if (curl_url_set(url.get(), CURLUPART_URL, text->c_str(), 0) != CURLUE_OK) return {};
  }
  char* whole = nullptr;
  curl_url_get(url.get(), CURLUPART_URL, &whole, 0);
  const CurlText owned(whole, curl_free);
  return whole == nullptr ? "" : whole;
}

bool is_public_hub(std::string_view origin) {
  return origin == "https://huggingface.co" || origin == "https://www.huggingface.co" ||
         origin == "https://hf.co";
}

std::string encoded(std::string_view text) {
  const std::string whole(text);
  const CurlText result(curl_easy_escape(nullptr, whole.c_str(), 0), curl_free);
  if (!result) throw std::bad_alloc();
  return result.get();
}

std::string encoded_path(std::string_view path) {
  std::string result = encoded(path);
  RE2::GlobalReplace(&result, "%2F", "/");
  return result;
}

std::string decoded(std::string_view text) {
  const std::string whole(text);
  int size = 0;
  const CurlText result(curl_easy_unescape(nullptr, whole.c_str(), 0, &size), curl_free);
  if (!result) throw std::bad_alloc();
  return {result.get(), static_cast<std::size_t>(size)};
}

std::string without_last_slashes(std::string text) {
  text.erase(text.find_last_not_of('/') + 1);
  return text;
}

}  // namespace loadstone::remote
